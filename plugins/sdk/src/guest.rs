//! The generated bindings, and the entry points that `export!` wires to a plugin.

use std::marker::PhantomData;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use crate::model::wire::{Wire, mirror};
use crate::plugin::settings;
use crate::{InvalidSetting, Mutator, Node, NodeMutator, Pod, Refusal, Verdict};

pub mod pod_world {
    wit_bindgen::generate!({
        path: "wit/v1",
        world: "pod-mutator",
        pub_export_macro: true,
        export_macro_name: "export_pod_plugin",
    });
    pub use export_pod_plugin as export;
}

pub mod node_world {
    wit_bindgen::generate!({
        path: "wit/v1",
        world: "node-mutator",
        pub_export_macro: true,
        export_macro_name: "export_node_plugin",
        with: {
            "podloom:plugin/types@1.2.0": crate::guest::pod_world::podloom::plugin::types,
            "podloom:plugin/diagnostics@1.2.0": crate::guest::pod_world::podloom::plugin::diagnostics,
        },
    });
    pub use export_node_plugin as export;
}

pub(crate) use node_world::podloom::plugin::nodes;
pub(crate) use pod_world::podloom::plugin::pods;
use pod_world::podloom::plugin::{diagnostics, types};

mirror!();

pub trait Package {
    const NAME: &str;
    const VERSION: &str;
    const SUMMARY: &str;
}

fn describe<Settings: JsonSchema, P: Package>(grants: &[&str]) -> types::Description {
    let generator = SchemaSettings::draft07().with(|s| s.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<Settings>();
    types::Description {
        name: P::NAME.into(),
        version: P::VERSION.into(),
        summary: P::SUMMARY.into(),
        grants: grants.iter().map(|grant| (*grant).into()).collect(),
        settings_schema: serde_json::to_string(schema.as_value()).unwrap_or_default(),
    }
}

/// Without this a panic is a bare trap: the target has no stderr.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| diagnostics::print(&panic.to_string())));
}

/// The SDK's own methods call others, and their lines would tell the author nothing.
#[cfg(feature = "places")]
pub(crate) fn mark(caller: &std::panic::Location) {
    if !caller.file().starts_with(file!().trim_end_matches("guest.rs")) {
        diagnostics::at(caller.file(), caller.line());
    }
}

fn verdict(outcome: Result<Verdict, InvalidSetting>) -> types::Verdict {
    match outcome {
        Ok(Ok(())) => types::Verdict::Done,
        Ok(Err(Refusal::Denied(message))) => types::Verdict::Denied(message),
        Ok(Err(Refusal::Failed(message))) => types::Verdict::Failed(message),
        Err(invalid) => types::Verdict::Failed(invalid.to_string()),
    }
}

macro_rules! entry {
    ($entry:ident, $trait:ident, $guest:path, $handle:ident, $resource:ty) => {
        pub struct $entry<M, P>(PhantomData<(M, P)>);

        impl<M: $trait, P: Package> $guest for $entry<M, P> {
            fn describe() -> types::Description {
                report_panics();
                describe::<M, P>(M::GRANTS)
            }

            fn validate(config: String) -> Result<(), types::InvalidSetting> {
                report_panics();
                settings::<M>(&config)
                    .and_then(|plugin| plugin.validate())
                    .map_err(|e| types::InvalidSetting { key: e.key, message: e.message })
            }

            fn mutate(resource: &$resource, config: String) -> types::Verdict {
                report_panics();
                verdict(settings::<M>(&config).map(|plugin| plugin.mutate(&mut $handle(resource))))
            }
        }
    };
}

entry!(PodEntry, Mutator, pod_world::exports::podloom::plugin::pod_plugin::Guest, Pod, pods::Pod);
entry!(
    NodeEntry,
    NodeMutator,
    node_world::exports::podloom::plugin::node_plugin::Guest,
    Node,
    nodes::Node
);
