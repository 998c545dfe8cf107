//! Sets and removes labels and annotations, apart from those that Kubernetes relies on.

use podloom_sdk::prelude::*;
use podloom_sdk::removals::{self, KeyCheck};
use podloom_sdk::{Labels, defaults};

/// Kubernetes writes these on a Pod, and reads them back.
const KUBERNETES_ANNOTATIONS: [&str; 2] =
    ["kubernetes.io/config.mirror", defaults::LIMIT_RANGE_ANNOTATION];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Metadata {
    /// Labels for the pods.
    labels: Labels,
    /// Annotations for the pods.
    annotations: Labels,
    /// Keys of labels to remove. One that ends in * stands for every key that starts like it.
    remove_labels: Vec<String>,
    /// Keys of annotations to remove, in the same form.
    remove_annotations: Vec<String>,
    /// Replace the workload's own value for a key.
    r#override: bool,
}

fn label_key(key: &str) -> Result<(), String> {
    match defaults::CONTROLLER_LABELS.contains(&key) {
        true => Err(format!("controllers keep track of their pods by the label `{key}`")),
        false => names::qualified_name(key),
    }
}

fn annotation_key(key: &str) -> Result<(), String> {
    match KUBERNETES_ANNOTATIONS.contains(&key) {
        true => Err(format!("only Kubernetes writes the annotation `{key}`")),
        false => names::annotation_key(key),
    }
}

impl Metadata {
    fn edit_labels(&self, pod: &mut Pod) {
        let (present, mut spared) = (pod.labels(), Vec::new());
        for key in removals::keys(&present, &self.remove_labels, &self.labels, label_key) {
            match pod.label_is_fixed(&key) {
                true => spared.push(key),
                false => pod.set_label(&key, None, IfSet::Replace, "a label to remove"),
            }
        }
        for (key, value) in &self.labels {
            let changes = present.get(key).is_none_or(|own| self.r#override && own != value);
            if changes && pod.label_is_fixed(key) {
                spared.push(key.clone());
            } else {
                let if_set = IfSet::overriding(self.r#override);
                pod.set_label(key, Some(value), if_set, "a configured label");
            }
        }
        if let [first, rest @ ..] = &spared[..] {
            let more =
                if rest.is_empty() { String::new() } else { format!(", like {} more", rest.len()) };
            pod.warn(&format!(
                "the label `{first}` is left as it is{more}: the workload may find its pods by it"
            ));
        }
    }

    fn edit_annotations(&self, pod: &mut Pod) {
        let present = pod.annotations();
        for key in
            removals::keys(&present, &self.remove_annotations, &self.annotations, annotation_key)
        {
            pod.set_annotation(&key, None, IfSet::Replace, "an annotation to remove");
        }
        for (key, value) in &self.annotations {
            let if_set = IfSet::overriding(self.r#override);
            pod.set_annotation(key, Some(value), if_set, "a configured annotation");
        }
    }
}

impl Mutator for Metadata {
    const GRANTS: &[&str] = &["labels:", "annotations:"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        for (key, value) in &self.labels {
            label_key(key).and(names::label_value(value)).at_key(format_args!("labels.{key}"))?;
        }
        for key in self.annotations.keys() {
            annotation_key(key).at_key(format_args!("annotations.{key}"))?;
        }
        for (setting, patterns, configured, check) in [
            ("removeLabels", &self.remove_labels, &self.labels, label_key as KeyCheck),
            ("removeAnnotations", &self.remove_annotations, &self.annotations, annotation_key),
        ] {
            for (index, pattern) in patterns.iter().enumerate() {
                removals::check(pattern, configured, check)
                    .at_key(format_args!("{setting}[{index}]"))?;
            }
        }
        Ok(())
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        self.edit_labels(pod);
        self.edit_annotations(pod);
        Ok(())
    }
}

podloom_sdk::export!(Metadata);
