//! Functions on lists, and on lists that stand for sets.

use std::cmp::Ordering;

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelInt, CelOptional, CelUInt};
use cel::common::value::{CowVal, Val};

use super::arguments::{
    Arguments, CallResult, Item, give, give_bool, give_int, give_list, give_optional, wrong_type,
};
use super::registry::LibraryDraft;
use crate::policy::expression::cost::{charge, charge_size};
use crate::policy::expression::quantity::{CelQuantity, are_equal, compare, is_quantity};
use crate::policy::expression::time::CelTime;

pub(super) fn declare(library: &mut LibraryDraft) {
    library.method("list.sum()", sum);
    library.method("list.min()", |args| extreme("min", args, Ordering::Less));
    library.method("list.max()", |args| extreme("max", args, Ordering::Greater));
    library.method("list.isSorted()", |args| {
        for pair in args.items(0)?.windows(2) {
            if compare(pair[0].as_ref(), pair[1].as_ref())?.is_gt() {
                return give_bool(false);
            }
        }
        give_bool(true)
    });
    library.method("list.indexOf(any)", |args| {
        give_index(position(args.items(0)?.iter().enumerate(), args.value(1))?)
    });
    library.method("list.lastIndexOf(any)", |args| {
        give_index(position(args.items(0)?.iter().enumerate().rev(), args.value(1))?)
    });
    library.method("list.first()", |args| give_optional(args.items(0)?.first().cloned()));
    library.method("list.last()", |args| give_optional(args.items(0)?.last().cloned()));
    library.method("list.distinct()", distinct);
    library.method("list.unwrapOpt()", unwrap);
    library.function("optional.unwrap(list)", unwrap);
    library.function("lists.range(int)", range);
    library.function("sets.contains(list, list)", |args| {
        give_bool(!has_any(args.items(1)?, args.items(0)?, false)?)
    });
    library.function("sets.intersects(list, list)", |args| {
        give_bool(has_any(args.items(1)?, args.items(0)?, true)?)
    });
    library.function("sets.equivalent(list, list)", |args| {
        let (a, b) = (args.items(0)?, args.items(1)?);
        give_bool(!(has_any(a, b, false)? || has_any(b, a, false)?))
    });
}

fn give_index<'b, 'v>(index: Option<usize>) -> CallResult<'b, 'v> {
    give_int(index.map_or(-1, |index| index as i64))
}

/// Each comparison is paid for, since a caller may make one for every pair.
fn position<'a, 'v: 'a>(
    items: impl Iterator<Item = (usize, &'a Item<'v>)>,
    sought: &dyn Val,
) -> Result<Option<usize>, ExecutionError> {
    for (index, item) in items {
        charge_size(sought)?;
        if are_equal(item.as_ref(), sought)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Whether one of `items` is in `set`, or else whether one is not.
fn has_any(items: &[Item], set: &[Item], is_in: bool) -> Result<bool, ExecutionError> {
    for item in items {
        if position(set.iter().enumerate(), item.as_ref())?.is_some() == is_in {
            return Ok(true);
        }
    }
    Ok(false)
}

fn distinct<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let mut kept = Vec::new();
    for item in args.items(0)? {
        if position(kept.iter().enumerate(), item.as_ref())?.is_none() {
            kept.push(item.clone());
        }
    }
    give_list(kept)
}

fn unwrap<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let mut values = Vec::new();
    for item in args.items(0)? {
        let optional = item.downcast_ref::<CelOptional>();
        let optional = optional.ok_or_else(|| wrong_type(item.as_ref(), "optional"))?;
        values.extend(optional.inner().map(|value| value.clone_as_boxed()));
    }
    give_list(values)
}

fn range<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let end = args.int(0)?;
    charge(end.try_into().unwrap_or(0))?;
    give_list((0..end).map(|number| Box::new(CelInt::from(number)) as Item<'v>))
}

fn extreme<'b, 'v>(name: &str, args: Vec<CowVal<'b, 'v>>, side: Ordering) -> CallResult<'b, 'v> {
    let empty = || ExecutionError::function_error(name, "the list is empty");
    let (mut best, rest) = args.items(0)?.split_first().ok_or_else(empty)?;
    for item in rest {
        if compare(item.as_ref(), best.as_ref())? == side {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn sum<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let items = args.items(0)?;
    let Some((first, rest)) = items.split_first() else { return give_int(0) };
    if items.iter().any(|item| is_quantity(item.as_ref())) {
        let add = |total: CelQuantity, item: &Item| {
            CelQuantity::of(item.as_ref()).map(|one| total.plus(one, 1))
        };
        return give(rest.iter().try_fold(CelQuantity::of(first.as_ref())?, add)?);
    }
    let is_summable = first.downcast_ref::<CelInt>().is_some()
        || first.downcast_ref::<CelUInt>().is_some()
        || first.downcast_ref::<CelDouble>().is_some()
        || matches!(first.downcast_ref(), Some(CelTime::Duration(_)));
    if !is_summable {
        return Err(wrong_type(first.as_ref(), "numbers, durations or quantities"));
    }
    let mut total = first.clone();
    for item in rest {
        let adder = total.as_adder().ok_or_else(|| wrong_type(total.as_ref(), "number"))?;
        let next = adder.add(item.as_ref())?.into_owned();
        total = next;
    }
    Ok(CowVal::Owned(total))
}
