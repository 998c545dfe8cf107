//! Functions on quantities. Where one takes a second quantity, a number will do.

use std::cmp::Ordering;

use cel::ExecutionError;
use cel::common::types::CelDouble;
use cel::common::value::CowVal;

use super::arguments::{Arguments, give, give_bool, give_int, give_parsed, give_text};
use super::registry::LibraryDraft;
use crate::policy::expression::quantity::{CelQuantity, compare};

fn at(args: &[CowVal], place: usize) -> Result<CelQuantity, ExecutionError> {
    CelQuantity::of(args[place].as_ref())
}

fn order(args: &[CowVal]) -> Result<Ordering, ExecutionError> {
    compare(args[0].as_ref(), args[1].as_ref())
}

pub(super) fn declare(library: &mut LibraryDraft) {
    library.function("quantity(string)", |args| {
        give_parsed("quantity", CelQuantity::parse(args.text(0)?))
    });
    library.function("isQuantity(string)", |args| {
        give_bool(CelQuantity::parse(args.text(0)?).is_ok())
    });
    library.conversion("string(quantity)", |args| give_text(at(&args, 0)?.to_string()));
    library.method("quantity.isGreaterThan(any)", |args| give_bool(order(&args)?.is_gt()));
    library.method("quantity.isLessThan(any)", |args| give_bool(order(&args)?.is_lt()));
    library.method("quantity.compareTo(any)", |args| give_int(order(&args)? as i64));
    library.method("quantity.add(any)", |args| give(at(&args, 0)?.plus(at(&args, 1)?, 1)));
    library.method("quantity.sub(any)", |args| give(at(&args, 0)?.plus(at(&args, 1)?, -1)));
    library.method("quantity.sign()", |args| give_int(at(&args, 0)?.sign()));
    library.function("sign(quantity)", |args| give_int(at(&args, 0)?.sign()));
    library.method("quantity.isInteger()", |args| give_bool(at(&args, 0)?.whole().is_some()));
    library.method("quantity.asInteger()", |args| {
        let amount = at(&args, 0)?;
        let cause = || format!("{amount} is not a whole number that an int can hold");
        give_int(
            amount.whole().ok_or_else(|| ExecutionError::function_error("asInteger", cause()))?,
        )
    });
    library.method("quantity.asApproximateFloat()", |args| {
        give(CelDouble::from(at(&args, 0)?.approximate()))
    });
}
