//! What a survey and a what-if keep of each Pod, beyond its shape.

use std::sync::Arc;

use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::model::read;
use crate::model::types::Toleration;
use crate::support::interner::Interner;
use crate::workload::ObjectView;
use crate::workload::ownership::{is_built_in, stated_owners};
use crate::workload::projection::PodProjection;

#[derive(Debug, PartialEq)]
pub struct KeptPod {
    pub name: Box<str>,
    /// As JSON.
    tolerations: Arc<str>,
    /// The Pod as JSON, if it waits for a node or no workload's template stands for it.
    text: Option<Box<str>>,
}

impl KeptPod {
    pub(super) fn new(view: ObjectView, texts: &Interner<str>) -> Self {
        let pod = view.object;
        let has_template = stated_owners(pod).last().is_some_and(|owner| {
            is_built_in(owner) && matches!(&*owner.kind, "Deployment" | "StatefulSet" | "DaemonSet")
        });
        let is_kept = !has_template || pod["spec"]["nodeName"].is_null();
        let projected = is_kept.then(|| PodProjection::of_pod(true).deserialize(pod).ok());
        Self {
            name: view.name().into(),
            tolerations: texts.share(pod["spec"]["tolerations"].to_string().into()),
            text: projected.flatten().map(|pod| pod.to_string().into()),
        }
    }

    pub fn object(&self) -> Option<Value> {
        serde_json::from_str(self.text.as_ref()?).ok()
    }

    pub fn tolerations(&self) -> Vec<Toleration> {
        let listed: Value = serde_json::from_str(&self.tolerations).unwrap_or_default();
        read::at(&listed, &[]).unwrap_or_default()
    }
}
