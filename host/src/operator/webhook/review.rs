//! AdmissionReview, in and out.

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::model::pod::view;
use crate::text::{clip, printable};

/// The API server cuts warnings short past 4 KiB in all.
const WARNING_BUDGET: usize = 3800;
const LONGEST_WARNING: usize = 700;

pub struct Review {
    pub uid: String,
    pub namespace: String,
    pub username: String,
    pub manager: String,
    /// Null for an operation or a subresource that podloom leaves alone.
    pub object: Value,
    /// Present on UPDATE.
    pub old: Option<Value>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: Kind,
    operation: String,
    namespace: Option<String>,
    sub_resource: Option<String>,
    user_info: Option<User>,
    options: Option<Options>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Kind {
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

/// Reads only the parts of a Pod that an evaluation uses. Most of a review is managedFields, env and
/// volumes, and building those would take longer than all the plugins do.
#[derive(Clone, Copy)]
enum Sieve {
    Pod,
    Metadata,
    Spec,
    Containers,
    Container,
}

impl Sieve {
    /// `None` to skip the key's value, and `Some(None)` to keep all of it.
    fn below(self, key: &str) -> Option<Option<Self>> {
        match (self, key) {
            (Self::Pod, "metadata") => Some(Some(Self::Metadata)),
            (Self::Pod, "spec") => Some(Some(Self::Spec)),
            (
                Self::Metadata,
                "name" | "generateName" | "labels" | "annotations" | "ownerReferences",
            ) => Some(None),
            (Self::Spec, _) if view::CONTAINER_LISTS.contains(&key) => Some(Some(Self::Containers)),
            (Self::Spec, _) => {
                (view::EDITABLE.contains(&key) || view::READ_ONLY.contains(&key)).then_some(None)
            }
            (Self::Container, _) => view::CONTAINER_FIELDS.contains(&key).then_some(None),
            _ => None,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Sieve {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Sieve {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a part of a Pod")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Self::Container).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut map = Map::with_capacity(8);
        while let Some(Key(key)) = entries.next_key()? {
            let value = match self.below(&key) {
                Some(Some(sieve)) => entries.next_value_seed(sieve)?,
                Some(None) => entries.next_value()?,
                None => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            map.insert(key.into_owned(), value);
        }
        Ok(map.into())
    }
}

impl Review {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = |error: serde_json::Error| clip(&error.to_string(), 300).into_owned();
        let Envelope { request } = serde_json::from_slice(bytes).map_err(text)?;
        let Kind { group, version, kind } = request.kind;
        let is_pod = group.is_empty() && kind == "Pod";
        let api_version = if group.is_empty() { version } else { format!("{group}/{version}") };
        let read = |raw: Option<&RawValue>, name: &str| {
            let raw = raw.ok_or_else(|| format!("the request has no `{name}`"))?.get();
            let parsed = if is_pod {
                Sieve::Pod.deserialize(&mut serde_json::Deserializer::from_str(raw))
            } else {
                serde_json::from_str(raw)
            };
            let mut object: Value = parsed.map_err(text)?;
            if !object.is_object()
                || !(object["metadata"].is_object() || object["metadata"].is_null())
            {
                return Err(format!("`{name}` is not a Kubernetes object"));
            }
            (object["apiVersion"], object["kind"]) =
                (api_version.as_str().into(), kind.as_str().into());
            Ok(object)
        };
        let (object, old) = match request.operation.as_str() {
            _ if request.sub_resource.is_some_and(|name| !name.is_empty()) => (Value::Null, None),
            "CREATE" => (read(request.object, "object")?, None),
            "UPDATE" if !is_pod => {
                (read(request.object, "object")?, Some(read(request.old_object, "oldObject")?))
            }
            _ => (Value::Null, None),
        };
        Ok(Self {
            uid: request.uid,
            namespace: request.namespace.unwrap_or_default(),
            username: request.user_info.map(|own| own.username).unwrap_or_default(),
            manager: request.options.map(|own| own.field_manager).unwrap_or_default(),
            object,
            old,
        })
    }
}

#[derive(Default)]
pub struct Verdict {
    pub patch: json_patch::Patch,
    /// An HTTP status and a message.
    pub refusal: Option<(u16, String)>,
    pub warnings: Vec<String>,
}

impl Verdict {
    pub fn refuse(code: u16, message: String) -> Self {
        Self { refusal: Some((code, message)), ..Self::default() }
    }

    /// The `outcome` label in metrics.
    pub fn label(&self) -> &'static str {
        match (&self.refusal, self.patch.is_empty()) {
            (Some((500.., _)), _) => "failed",
            (Some(_), _) => "denied",
            (None, true) => "unchanged",
            (None, false) => "changed",
        }
    }

    pub fn encode(&self, uid: &str) -> Vec<u8> {
        let mut response = json!({"uid": uid, "allowed": self.refusal.is_none()});
        if let Some((code, message)) = &self.refusal {
            response["status"] = json!({"code": code, "message": printable(&clip(message, 4096))});
        } else if !self.patch.is_empty() {
            let patch = BASE64_STANDARD.encode(serde_json::to_vec(&self.patch).unwrap_or_default());
            (response["patchType"], response["patch"]) = ("JSONPatch".into(), patch.into());
        }
        let (mut warnings, mut room) = (Vec::new(), WARNING_BUDGET);
        for (index, warning) in self.warnings.iter().enumerate() {
            // The API server drops a warning that holds a line break or a tab.
            let line =
                clip(&printable(&format!("podloom: {warning}")), LONGEST_WARNING).into_owned();
            let Some(left) = room.checked_sub(line.len()) else {
                warnings.push(format!("podloom: and {} more", self.warnings.len() - index));
                break;
            };
            warnings.push(line);
            room = left;
        }
        if !warnings.is_empty() {
            response["warnings"] = warnings.into();
        }
        let mut body =
            br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":"#.to_vec();
        let _ = serde_json::to_writer(&mut body, &response);
        body.push(b'}');
        body
    }
}
