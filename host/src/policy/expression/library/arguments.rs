//! Reads a function's arguments, and makes its result.

use cel::ExecutionError;
use cel::common::types::{CelBool, CelInt, CelList, CelOptional, CelString};
use cel::common::value::{CowVal, Val};

use crate::policy::expression::cost::charge_bytes;
use crate::policy::expression::opaque::Opaque;

pub type CallResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;
pub type Item<'v> = Box<dyn Val + 'v>;

pub fn wrong_type(value: &dyn Val, want: &str) -> ExecutionError {
    ExecutionError::UnexpectedType {
        got: value.get_type().name().to_owned(),
        want: want.to_owned(),
    }
}

pub fn text_of<'a>(value: &'a (dyn Val + '_)) -> Result<&'a str, ExecutionError> {
    let text = value.downcast_ref::<CelString>();
    text.map(CelString::inner).ok_or_else(|| wrong_type(value, "string"))
}

pub fn items_of<'a, 'v>(value: &'a (dyn Val + 'v)) -> Result<&'a [Item<'v>], ExecutionError> {
    value.downcast_ref::<CelList>().map(CelList::inner).ok_or_else(|| wrong_type(value, "list"))
}

/// A function is chosen by the number and the types of its arguments, so each place exists.
pub trait Arguments<'v> {
    fn value(&self, place: usize) -> &(dyn Val + 'v);
    fn count(&self) -> usize;

    fn text<'a>(&'a self, place: usize) -> Result<&'a str, ExecutionError>
    where
        'v: 'a,
    {
        text_of(self.value(place))
    }

    fn items(&self, place: usize) -> Result<&[Item<'v>], ExecutionError> {
        items_of(self.value(place))
    }

    fn int(&self, place: usize) -> Result<i64, ExecutionError> {
        let value = self.value(place);
        let number = value.downcast_ref::<CelInt>();
        number.map(|number| *number.inner()).ok_or_else(|| wrong_type(value, "int"))
    }

    /// An optional last argument, where a negative one means no limit.
    fn limit(&self, place: usize) -> Result<usize, ExecutionError> {
        let most = (place < self.count()).then(|| self.int(place)).transpose()?;
        Ok(most.and_then(|most| most.try_into().ok()).unwrap_or(usize::MAX))
    }

    fn opaque<'a, T>(
        &'a self,
        place: usize,
        read: impl FnOnce(&'a Opaque) -> Option<T>,
    ) -> Result<T, ExecutionError>
    where
        'v: 'a,
    {
        let value = self.value(place);
        let found = value.downcast_ref::<Opaque>().and_then(read);
        found.ok_or_else(|| wrong_type(value, "another type"))
    }
}

impl<'v> Arguments<'v> for Vec<CowVal<'_, 'v>> {
    fn value(&self, place: usize) -> &(dyn Val + 'v) {
        self[place].as_ref()
    }

    fn count(&self) -> usize {
        self.len()
    }
}

pub fn give<'b, 'v>(value: impl Val + 'v) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(value))
}

pub fn give_bool<'b, 'v>(holds: bool) -> CallResult<'b, 'v> {
    give(CelBool::from(holds))
}

pub fn give_int<'b, 'v>(number: impl Into<i64>) -> CallResult<'b, 'v> {
    give(CelInt::from(number.into()))
}

pub fn give_text<'b, 'v>(text: impl Into<String>) -> CallResult<'b, 'v> {
    let text: String = text.into();
    charge_bytes(text.len())?;
    give(CelString::from(text))
}

pub fn give_list<'b, 'v>(items: impl IntoIterator<Item = Item<'v>>) -> CallResult<'b, 'v> {
    give(CelList::from(Vec::from_iter(items)))
}

pub fn give_optional<'b, 'v>(value: Option<Item<'v>>) -> CallResult<'b, 'v> {
    give(CelOptional::from(value))
}

/// The result of a function that reads a value from text, or fails with a sentence.
pub fn give_parsed<'b, 'v>(
    function: &str,
    parsed: Result<impl Val + 'v, String>,
) -> CallResult<'b, 'v> {
    give(parsed.map_err(|cause| ExecutionError::function_error(function, cause))?)
}
