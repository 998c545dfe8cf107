//! Reads only the parts of a Pod that are used. Most of one is managedFields, env and volumes, and building
//! those would take longer than all the plugins do.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::unmodelled::is_known_spec_field;
use crate::model::pod::view;

/// A key that is copied only if it has escapes.
#[derive(Deserialize)]
pub struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Clone, Copy, PartialEq)]
enum PodPart {
    /// Of any kind. It is kept whole until its `kind` shows it to be a Pod.
    Object,
    Pod,
    Metadata,
    Spec,
    Container,
    Volume,
    Status,
    ContainerStatus,
}

#[derive(Clone, Copy)]
pub struct PodProjection {
    part: PodPart,
    /// Whether it keeps more than a plugin's view: ports, volumes' types and claims, and the Pod's state.
    has_details: bool,
}

enum FieldUse {
    Keep,
    Skip,
    /// It matters only whether it is set.
    Blank,
    Project(PodPart),
}

impl PodProjection {
    pub const ANY_OBJECT: Self = Self { part: PodPart::Object, has_details: true };

    pub fn of_pod(has_details: bool) -> Self {
        Self { part: PodPart::Pod, has_details }
    }

    fn below(self, key: &str) -> FieldUse {
        use PodPart::{Container, ContainerStatus, Metadata, Object, Pod, Spec, Status, Volume};
        let keep_if = |is_kept: bool| if is_kept { FieldUse::Keep } else { FieldUse::Skip };
        match (self.part, key) {
            (Pod, "metadata") => FieldUse::Project(Metadata),
            (Pod, "spec") => FieldUse::Project(Spec),
            (Pod, "status") if self.has_details => FieldUse::Project(Status),
            (Object, _) | (Pod, "apiVersion" | "kind") => FieldUse::Keep,
            (Pod, _) => FieldUse::Skip,
            (Metadata, "name" | "generateName" | "labels" | "annotations" | "ownerReferences") => {
                FieldUse::Keep
            }
            (Metadata, _) => keep_if(
                self.has_details && matches!(key, "namespace" | "uid" | "deletionTimestamp"),
            ),
            (Spec, _) if view::CONTAINER_LISTS.contains(&key) => FieldUse::Project(Container),
            (Spec, "volumes") if self.has_details => FieldUse::Project(Volume),
            (
                Spec,
                "serviceAccountName" | "serviceAccount" | "restartPolicy" | "activeDeadlineSeconds",
            )
            | (Container, "ports") => keep_if(self.has_details),
            (Spec, _) if self.has_details && !is_known_spec_field(key) => FieldUse::Blank,
            (Spec, _) => keep_if(view::EDITABLE.contains(&key) || view::READ_ONLY.contains(&key)),
            (Container, _) => keep_if(view::CONTAINER_FIELDS.contains(&key)),
            (Volume, "name" | "persistentVolumeClaim" | "ephemeral") => FieldUse::Keep,
            (Volume, _) => FieldUse::Blank,
            (Status, "containerStatuses" | "initContainerStatuses") => {
                FieldUse::Project(ContainerStatus)
            }
            (Status, "phase" | "conditions" | "resize" | "resourceClaimStatuses") => FieldUse::Keep,
            (Status | ContainerStatus, _) => {
                keep_if(matches!(key, "name" | "resources" | "allocatedResources"))
            }
        }
    }
}

impl<'de> DeserializeSeed<'de> for PodProjection {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for PodProjection {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a part of a Pod")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::with_capacity(7);
        while let Some(Key(key)) = entries.next_key()? {
            let value = match self.below(&key) {
                FieldUse::Project(part) => entries.next_value_seed(Self { part, ..self })?,
                FieldUse::Keep => entries.next_value()?,
                FieldUse::Blank => {
                    entries.next_value::<Option<IgnoredAny>>()?.map(|_| Map::new()).into()
                }
                FieldUse::Skip => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            if self.part == PodPart::Object && key == "kind" && value == "Pod" {
                self.part = PodPart::Pod;
            }
            map.insert(key.into_owned(), value);
        }
        Ok(map.into())
    }
}
