//! Between JSON and CEL's values.

use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString,
    CelUInt,
};
use cel::common::value::Val;
use serde_json::{Map, Value};

use super::opaque::Opaque;
use super::quantity::CelQuantity;
use super::time::CelTime;

pub type CelValue = Box<dyn Val>;

pub fn string(text: &str) -> CelValue {
    Box::new(CelString::from(text.to_owned()))
}

pub fn map<'k>(entries: impl IntoIterator<Item = (&'k str, CelValue)>) -> CelValue {
    let keyed =
        entries.into_iter().map(|(key, value)| (CelMapKey::String(key.to_owned().into()), value));
    Box::new(CelMap::from(keyed.collect::<HashMap<_, _>>()))
}

pub fn from_json(value: &Value) -> CelValue {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(truth) => Box::new(CelBool::from(*truth)),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => string(text),
        Value::Array(items) => {
            Box::new(CelList::from(items.iter().map(from_json).collect::<Vec<_>>()))
        }
        Value::Object(entries) => {
            map(entries.iter().map(|(key, value)| (key.as_str(), from_json(value))))
        }
    }
}

/// For a value of one of podloom's own types, which a setting holds as text.
pub fn as_text(value: &dyn Val) -> Option<String> {
    let quantity = value.downcast_ref().map(CelQuantity::to_string);
    let time = || value.downcast_ref().map(CelTime::to_string);
    quantity.or_else(time).or_else(|| value.downcast_ref::<Opaque>()?.text())
}

/// An empty optional is null. A map's keys come out sorted, since CEL keeps them in no fixed order.
pub fn to_json(value: &dyn Val) -> Result<Value, String> {
    Ok(if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().into()
    } else if let Some(truth) = value.downcast_ref::<CelBool>() {
        (*truth.inner()).into()
    } else if let Some(number) = value.downcast_ref::<CelInt>() {
        (*number.inner()).into()
    } else if let Some(number) = value.downcast_ref::<CelUInt>() {
        (*number.inner()).into()
    } else if let Some(number) =
        value.downcast_ref::<CelDouble>().filter(|number| number.inner().is_finite())
    {
        (*number.inner()).into()
    } else if let Some(text) = as_text(value) {
        text.into()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(Ok(Value::Null), to_json)?
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| to_json(item.as_ref())).collect::<Result<_, _>>()?
    } else if let Some(entries) = value.downcast_ref::<CelMap>() {
        let entry = |key: &CelMapKey, value: &dyn Val| match key {
            CelMapKey::String(key) => Ok((key.inner().to_owned(), to_json(value)?)),
            _ => Err("a map whose keys are not strings".to_owned()),
        };
        let mut object = entries
            .inner()
            .iter()
            .map(|(key, value)| entry(key, value.as_ref()))
            .collect::<Result<Map<_, _>, _>>()?;
        object.sort_keys();
        object.into()
    } else if value.downcast_ref::<CelNull>().is_some() {
        Value::Null
    } else {
        return Err(format!("a value of type {}", value.get_type().name()));
    })
}
