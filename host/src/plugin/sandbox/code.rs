//! A component as one compiler made it, and what its imports say of it.

use std::sync::Arc;

use serde_json::{Value, json};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{ComponentExportIndex, InstancePre};

use super::backend::Backend;
use super::host::Call;
use crate::plugin::kind::PolicyKind;
use crate::workload::kinds::ExtraReads;

pub struct Code {
    pub backend: Arc<Backend>,
    pub policy_kind: PolicyKind,
    pub wit_version: String,
    pub linked: InstancePre<Call>,
    pub describe: ComponentExportIndex,
    pub validate: ComponentExportIndex,
    pub mutate: ComponentExportIndex,
}

/// What a plugin may read, given which of a pod's methods it imports.
pub fn reads_of(imports: impl Fn(&str) -> bool + Copy) -> ExtraReads {
    ExtraReads {
        workload_metadata: imports("workload-labels") || imports("workload-annotations"),
        pod_details: ["volumes", "ports", "set-resize-policy"].into_iter().any(imports),
        replicas: imports("replicas"),
        platforms: imports("platforms") || imports("image-platforms"),
        fit: imports("could-run"),
    }
}

impl Code {
    /// A component can call only the methods that it imports.
    pub fn reads(&self) -> ExtraReads {
        let (signature, engine) = (self.linked.component().component_type(), &self.backend.engine);
        reads_of(|method| {
            let name = format!("[method]pod.{method}");
            signature.imports(engine).any(|(_, import)| match &import.ty {
                ComponentItem::ComponentInstance(interface) => {
                    interface.get_export(engine, &name).is_some()
                }
                _ => false,
            })
        })
    }

    pub fn interfaces(&self) -> Value {
        let (signature, engine) = (self.linked.component().component_type(), &self.backend.engine);
        let imports: Vec<_> = signature.imports(engine).map(|(name, _)| name).collect();
        let exports: Vec<_> = signature.exports(engine).map(|(name, _)| name).collect();
        json!({"imports": imports, "exports": exports})
    }
}
