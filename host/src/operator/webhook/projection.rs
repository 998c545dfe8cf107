//! Reads only the parts of a Pod that an evaluation uses. Most of a review is managedFields, env and
//! volumes, and building those would take longer than all the plugins do.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::model::pod::view;

/// A key that is copied only if it has escapes.
#[derive(Deserialize)]
pub struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Clone, Copy)]
pub enum PodProjection {
    Pod,
    Metadata,
    Spec,
    Containers,
    Container,
}

impl PodProjection {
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
        std::iter::from_fn(|| items.next_element_seed(Self::Container).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::with_capacity(8);
        while let Some(Key(key)) = entries.next_key()? {
            let value = match self.below(&key) {
                Some(Some(projection)) => entries.next_value_seed(projection)?,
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
