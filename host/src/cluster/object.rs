//! Raw JSON as a kube resource. Unlike `DynamicObject`, it keeps the metadata in the JSON too, which is
//! the form that the engine works on.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ApiResource;
use kube::core::DynamicResourceScope;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Object<Body = Value> {
    /// Just what kube's watcher reads.
    metadata: ObjectMeta,
    pub value: Body,
}

/// Its JSON text. A watcher holds a whole page of objects, and parsed they take some fifteen times the room.
pub type UnparsedObject = Object<Vec<u8>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
}

#[derive(Default, Deserialize)]
struct Identified {
    metadata: Identity,
}

impl<Body> Object<Body> {
    fn identified(identified: serde_json::Result<Identified>, value: Body) -> Self {
        let Identity { name, namespace, resource_version } =
            identified.unwrap_or_default().metadata;
        Self {
            metadata: ObjectMeta { name, namespace, resource_version, ..Default::default() },
            value,
        }
    }
}

/// With the `apiVersion` and `kind` that the items of a list lack.
pub(super) fn typed(mut object: Value, resource: &ApiResource) -> Value {
    if object.is_object() {
        object["apiVersion"] = resource.api_version.as_str().into();
        object["kind"] = resource.kind.as_str().into();
    }
    object
}

impl Object {
    pub fn new(value: Value) -> Self {
        Self::identified(Identified::deserialize(&value), value)
    }

    pub fn typed(self, resource: &ApiResource) -> Value {
        typed(self.value, resource)
    }
}

impl UnparsedObject {
    pub fn parse(self, resource: &ApiResource) -> Value {
        typed(serde_json::from_slice(&self.value).unwrap_or_default(), resource)
    }
}

impl<'de> Deserialize<'de> for UnparsedObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A `RawValue` would fail on a watch event whose `object` comes before its `type`.
        let text = serde_json::to_vec(&serde_transcode::Transcoder::new(deserializer));
        let text = text.map_err(serde::de::Error::custom)?;
        Ok(Self::identified(serde_json::from_slice(&text), text))
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::new)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl<Body> kube::Resource for Object<Body> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;

    use super::*;
    use crate::cluster::resources;

    #[test]
    fn a_watch_event_is_read_with_its_keys_in_either_order() {
        let object = r#""object": {"metadata": {"name": "a", "resourceVersion": "7"}, "n": 1.5}"#;
        for event in [
            format!(r#"{{"type": "ADDED", {object}}}"#),
            format!(r#"{{{object}, "type": "ADDED"}}"#),
        ] {
            let WatchEvent::<UnparsedObject>::Added(added) = serde_json::from_str(&event).unwrap()
            else {
                panic!("{event}")
            };
            assert_eq!(added.metadata.resource_version.as_deref(), Some("7"));
            let pod = added.parse(&resources::pods());
            assert_eq!((&pod["kind"], &pod["n"]), (&"Pod".into(), &1.5.into()));
        }
    }
}
