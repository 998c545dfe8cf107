//! The selectors of dynamic resource allocation, which are CEL over one variable, `device`.

use std::collections::BTreeMap;

use cel::common::ast::Expr;
use cel::common::types::CelBool;
use cel::{Context, IdedExpr};
use serde_json::Value;

use super::cost;
use super::library::LIBRARY;
use super::opaque::Opaque;
use super::quantity::CelQuantity;
use super::rewrite::Rewriter;
use super::syntax::{self, children, literal_key};
use super::values::{CelValue, from_json, map, string};

/// Kubernetes allows no longer one.
const MAX_SOURCE_BYTES: usize = 10 << 10;
const BUDGET: usize = 50_000;

pub struct DeviceSelector {
    tree: IdedExpr,
    constants: Vec<CelValue>,
    /// The keys that it spells out. A domain of which a device has nothing is an empty map.
    keys: Vec<String>,
}

fn note_keys(expr: &mut IdedExpr, keys: &mut Vec<String>) {
    children(expr).into_iter().for_each(|child| note_keys(child, keys));
    if let Expr::Call(call) = &expr.expr {
        keys.extend(literal_key(call).map(|(key, _)| key.to_owned()));
    }
}

impl DeviceSelector {
    /// `None` for one that podloom cannot run.
    pub fn compile(source: &str) -> Option<Self> {
        let source = Some(source).filter(|source| source.len() <= MAX_SOURCE_BYTES)?;
        let (mut tree, mut keys) = (syntax::parse(source).ok()?.0, Vec::new());
        note_keys(&mut tree, &mut keys);
        let mut rewriter = Rewriter::binding("device");
        rewriter.rewrite(&mut tree, super::references::Usage::Value);
        let Rewriter { references, constants, .. } = rewriter;
        references.is_empty().then_some(Self { tree, constants, keys })
    }

    /// A name with no domain is in the driver's.
    fn by_domain(
        &self,
        driver: &str,
        all: &Value,
        read: fn(&Value) -> Option<CelValue>,
    ) -> CelValue {
        let mut domains: BTreeMap<_, _> =
            self.keys.iter().map(|key| (key.as_str(), Vec::new())).collect();
        for (name, value) in all.as_object().into_iter().flatten() {
            let (domain, name) = name.split_once('/').unwrap_or((driver, name));
            domains.entry(domain).or_default().extend(read(value).map(|value| (name, value)));
        }
        map(domains.into_iter().map(|(domain, entries)| (domain, map(entries))))
    }

    /// `device` is as a ResourceSlice lists it. `None` where the selector fails.
    pub fn selects(&self, driver: &str, device: &Value) -> Option<bool> {
        let attribute = |typed: &Value| {
            if let Some(version) = typed["version"].as_str() {
                return Some(Box::new(Opaque::Version(version.parse().ok()?)) as CelValue);
            }
            let plain = ["string", "int", "bool"].iter().find_map(|kind| typed.get(kind));
            Some(from_json(plain.unwrap_or(typed)))
        };
        let capacity = |amount: &Value| {
            let amount = &amount["value"];
            let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
            Some(Box::new(CelQuantity::parse(&text).ok()?) as CelValue)
        };
        let mut context = Context::with_env(LIBRARY.env.clone());
        let fields = [
            ("driver", string(driver)),
            ("attributes", self.by_domain(driver, &device["attributes"], attribute)),
            ("capacity", self.by_domain(driver, &device["capacity"], capacity)),
        ];
        context.add_variable_as_val("device", map(fields));
        for (place, value) in self.constants.iter().enumerate() {
            context.add_variable_as_val(format!("${place}"), value.clone());
        }
        cost::within(BUDGET, || {
            let value = cel::Value::resolve_val(&self.tree, &context).ok()?;
            value.as_ref().downcast_ref::<CelBool>().map(|truth| *truth.inner())
        })?
    }
}
