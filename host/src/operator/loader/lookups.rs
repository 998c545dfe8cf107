//! Where the loader gets the objects of a policy's lookups.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::LookupWatches;
use crate::plugin::PolicyKind;
use crate::policy::lookups::Lookups;
use crate::policy::spec::LookupSpec;
use crate::workload::ObjectView;

pub enum LookupObjects {
    Watched(LookupWatches),
    /// The objects of `--context`, if that was given.
    Given(Option<Vec<Arc<Value>>>),
}

impl LookupObjects {
    /// Changes whenever the objects of the policy's lookups do. Absent while some are still being listed.
    pub fn version(&mut self, kind: PolicyKind, document: &Value) -> Option<String> {
        let (Self::Watched(watches), false) = (self, ObjectView::of(document).is_being_deleted())
        else {
            return Some(String::new());
        };
        let lookups = BTreeMap::<String, LookupSpec>::deserialize(&document["spec"]["lookups"])
            .unwrap_or_default();
        // A policy with a lookup that is refused, such as of Secrets, does not load, and gets no watch.
        let is_valid = lookups.len() <= Lookups::MAX
            && lookups.values().all(|lookup| lookup.check(kind).is_ok());
        let versions: Vec<_> =
            lookups.values().filter(|_| is_valid).map(|lookup| watches.version(lookup)).collect();
        Some(versions.into_iter().collect::<Option<Vec<_>>>()?.join(" "))
    }

    pub fn read(&self, lookup: &LookupSpec) -> Result<Vec<Arc<Value>>, String> {
        match self {
            Self::Watched(watches) => watches.objects(lookup),
            Self::Given(objects) => {
                Lookups::among(objects.as_deref().unwrap_or_default(), objects.is_some())(lookup)
            }
        }
    }

    pub fn end_pass(&mut self) {
        if let Self::Watched(watches) = self {
            watches.end_pass();
        }
    }
}
