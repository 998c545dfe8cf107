//! Bounds the time and the memory of one evaluation, which the `cel` crate does not.
//!
//! A value is paid for by its size whenever it enters the evaluation, a loop is paid for before it starts, and
//! a function whose result can outgrow its arguments pays for that first. All other steps are linear in what
//! has been paid for.

use std::cell::Cell;

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::Val;

use super::opaque::Opaque;

/// A unit is one value, one step of a loop's body, or this many bytes of text.
pub const BYTES_PER_UNIT: usize = 16;

thread_local! {
    /// The crate's functions are plain pointers, with no place for state. Absent once it is spent.
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// `None` if the work went over the budget, even where the expression has absorbed that error.
pub fn within<T>(budget: usize, work: impl FnOnce() -> T) -> Option<T> {
    LEFT.set(Some(budget));
    let result = work();
    LEFT.take().map(|_| result)
}

pub fn charge(units: usize) -> Result<(), ExecutionError> {
    LEFT.set(LEFT.get().and_then(|left| left.checked_sub(units)));
    LEFT.get()
        .map(drop)
        .ok_or_else(|| ExecutionError::InternalError("over its cost limit".to_owned()))
}

pub fn charge_bytes(bytes: usize) -> Result<(), ExecutionError> {
    charge(1 + bytes / BYTES_PER_UNIT)
}

pub fn charge_size(value: &dyn Val) -> Result<(), ExecutionError> {
    if let Some(text) = value.downcast_ref::<CelString>() {
        return charge_bytes(text.inner().len());
    }
    let bytes = value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().len());
    charge_bytes(bytes.or_else(|| value.downcast_ref().map(Opaque::bytes)).unwrap_or(0))?;
    if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|item| charge_size(item.as_ref()))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().try_for_each(|(key, item)| {
            charge_size(key.inner()).and_then(|()| charge_size(item.as_ref()))
        })
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(Ok(()), charge_size)
    }
}

/// For the left of an index or the right of `in`. Finding a key does not get dearer with the map.
pub fn charge_search(value: &dyn Val) -> Result<(), ExecutionError> {
    if value.downcast_ref::<CelMap>().is_some() { charge(1) } else { charge_size(value) }
}
