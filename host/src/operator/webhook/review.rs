//! An AdmissionReview as it comes in.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::support::text::clip;
use crate::workload::projection::{Key, PodProjection};

#[derive(Clone)]
pub struct Review {
    pub uid: String,
    pub namespace: String,
    pub username: String,
    pub manager: String,
    pub is_dry_run: bool,
    /// Null for an operation or a subresource that podloom leaves alone.
    pub object: Value,
    /// Present on UPDATE, and for a workload that is created over its orphans.
    pub old: Option<Value>,
}

#[derive(Deserialize)]
struct IncomingReview<const HAS_DETAILS: bool> {
    request: Request<HAS_DETAILS>,
}

#[derive(Default)]
struct Request<const HAS_DETAILS: bool> {
    uid: Option<String>,
    kind: Option<GroupVersionKind>,
    operation: Option<String>,
    namespace: Option<String>,
    sub_resource: Option<String>,
    dry_run: Option<bool>,
    user_info: Option<User>,
    options: Option<Options>,
    object: Value,
    old_object: Value,
}

impl<'de, const HAS_DETAILS: bool> Deserialize<'de> for Request<HAS_DETAILS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// By hand, so that the kind, which the API server sends first, decides how the object is read.
impl<'de, const HAS_DETAILS: bool> Visitor<'de> for Request<HAS_DETAILS> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an admission request")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(Key(key)) = entries.next_key()? {
            match &*key {
                "uid" => self.uid = entries.next_value()?,
                "kind" => self.kind = entries.next_value()?,
                "operation" => self.operation = entries.next_value()?,
                "namespace" => self.namespace = entries.next_value()?,
                "subResource" => self.sub_resource = entries.next_value()?,
                "dryRun" => self.dry_run = entries.next_value()?,
                "userInfo" => self.user_info = entries.next_value()?,
                "options" => self.options = entries.next_value()?,
                "object" if self.kind.as_ref().is_some_and(GroupVersionKind::is_pod) => {
                    self.object = entries.next_value_seed(PodProjection::of_pod(HAS_DETAILS))?
                }
                "object" => self.object = entries.next_value()?,
                "oldObject" if self.kind.as_ref().is_some_and(GroupVersionKind::is_pod) => {
                    self.old_object = entries.next_value_seed(PodProjection::of_pod(HAS_DETAILS))?
                }
                "oldObject" => self.old_object = entries.next_value()?,
                _ => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

impl GroupVersionKind {
    fn is_pod(&self) -> bool {
        self.group.is_empty() && self.kind == "Pod"
    }
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

#[derive(Deserialize)]
struct User {
    #[serde(default)]
    username: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    #[serde(default)]
    field_manager: String,
}

impl Review {
    /// With `has_details`, a Pod keeps its ports and its volumes' types.
    pub fn parse(bytes: &[u8], has_details: bool) -> Result<Self, String> {
        if has_details { Self::parse_as::<true>(bytes) } else { Self::parse_as::<false>(bytes) }
    }

    fn parse_as<const HAS_DETAILS: bool>(bytes: &[u8]) -> Result<Self, String> {
        let text = std::str::from_utf8(bytes).map_err(|error| error.to_string())?;
        let IncomingReview::<HAS_DETAILS> { request } = serde_json::from_str(text)
            .map_err(|error| clip(&error.to_string(), 300).into_owned())?;
        let (Some(uid), Some(kind), Some(operation)) =
            (request.uid, request.kind, request.operation)
        else {
            return Err("the request needs a `uid`, a `kind` and an `operation`".to_owned());
        };
        let api_version = if kind.group.is_empty() {
            kind.version.clone()
        } else {
            format!("{}/{}", kind.group, kind.version)
        };
        let typed = |mut object: Value, name: &str| {
            if !object.is_object()
                || !(object["metadata"].is_object() || object["metadata"].is_null())
            {
                return Err(format!("`{name}` is not a Kubernetes object"));
            }
            (object["apiVersion"], object["kind"]) =
                (api_version.as_str().into(), kind.kind.as_str().into());
            Ok(object)
        };
        let is_whole = |name: &str| name.is_empty() || (name == "resize" && kind.is_pod());
        let (object, old) = match operation.as_str() {
            _ if !request.sub_resource.as_deref().is_none_or(is_whole) => (Value::Null, None),
            "CREATE" => (typed(request.object, "object")?, None),
            "UPDATE" => {
                (typed(request.object, "object")?, Some(typed(request.old_object, "oldObject")?))
            }
            _ => (Value::Null, None),
        };
        Ok(Self {
            uid,
            namespace: request.namespace.unwrap_or_default(),
            username: request.user_info.map(|user| user.username).unwrap_or_default(),
            manager: request.options.map(|options| options.field_manager).unwrap_or_default(),
            is_dry_run: request.dry_run == Some(true),
            object,
            old,
        })
    }
}
