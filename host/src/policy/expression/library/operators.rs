//! What the compiler puts into an expression: the counting of its cost, and comparisons that know quantities.

use std::cmp::Ordering;
use std::collections::HashMap;

use cel::common::ast::operators;
use cel::common::functions::Function;
use cel::common::types::{CelInt, CelList, CelMap, CelMapKey};
use cel::common::value::{CowVal, Val};

use super::arguments::{Arguments, CallResult, Item, give_bool, give_list, wrong_type};
use super::registry::LibraryDraft;
use crate::policy::expression::cost::{charge, charge_search, charge_size};
use crate::policy::expression::quantity::{are_equal, compare};

/// Charges for a value by its size, and gives it back.
pub const SIZED: &str = "@sized";
/// The same for one that is only searched.
pub const SEARCHED: &str = "@searched";
/// Charges for a whole loop before it starts, and gives back what it goes through.
pub const RANGE: &str = "@range";
/// A list or a map as a list of maps, each with a `key` and a `value`.
pub const ENTRIES: &str = "@entries";

/// Operators that compare, each with the function that does so with quantities in mind.
const COMPARISONS: [(&str, &str, Function); 7] = [
    (operators::EQUALS, "@equals", |args| give_bool(are_equal(args.value(0), args.value(1))?)),
    (operators::NOT_EQUALS, "@differs", |args| {
        give_bool(!are_equal(args.value(0), args.value(1))?)
    }),
    (operators::IN, "@listed", listed),
    (operators::LESS, "@less", |args| ordered(args, Ordering::is_lt)),
    (operators::LESS_EQUALS, "@atMost", |args| ordered(args, Ordering::is_le)),
    (operators::GREATER, "@greater", |args| ordered(args, Ordering::is_gt)),
    (operators::GREATER_EQUALS, "@atLeast", |args| ordered(args, Ordering::is_ge)),
];

pub(super) fn declare(library: &mut LibraryDraft) {
    COMPARISONS.into_iter().for_each(|(_, name, run)| library.internal(name, 2, run));
    library.internal(RANGE, 2, range);
    library.internal(ENTRIES, 1, entries);
    library.internal(SIZED, 1, |mut args| charge_size(args.value(0)).map(|()| args.swap_remove(0)));
    library.internal(SEARCHED, 1, |mut args| {
        charge_search(args.value(0)).map(|()| args.swap_remove(0))
    });
}

/// The function that takes the place of an operator.
pub fn comparison(operator: &str) -> Option<&'static str> {
    COMPARISONS.iter().find(|(other, ..)| *other == operator).map(|(_, name, _)| *name)
}

/// A map is gone through in the order of its keys, or a computed list would differ from run to run.
fn sorted<'a, 'v>(map: &'a CelMap<'v>) -> Vec<(&'a CelMapKey<'v>, &'a Item<'v>)> {
    let mut entries: Vec<_> = map.inner().iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
}

/// Pays for a loop, whose body weighs `args[1]`.
fn range<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let steps = args[0].as_sizer().map_or(0, |sized| *sized.size().inner());
    charge(steps.saturating_mul(args.int(1)?) as usize)?;
    let Some(map) = args[0].downcast_ref::<CelMap>() else { return Ok(args.swap_remove(0)) };
    give_list(sorted(map).into_iter().map(|(key, _)| key.inner().clone_as_boxed()))
}

fn entries<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let entry = |key: Item<'v>, value: &Item<'v>| -> Item<'v> {
        let fields = [("key", key), ("value", value.clone())];
        let fields = fields.map(|(name, field)| (CelMapKey::from(name), field));
        Box::new(CelMap::from(HashMap::from(fields)))
    };
    if let Some(map) = args[0].downcast_ref::<CelMap>() {
        let all = sorted(map).into_iter();
        return give_list(all.map(|(key, value)| entry(key.inner().clone_as_boxed(), value)));
    }
    let items = args.items(0).map_err(|_| wrong_type(args.value(0), "list or map"))?;
    give_list((0..).zip(items).map(|(at, item)| entry(Box::new(CelInt::from(at)), item)))
}

fn ordered<'b, 'v>(args: Vec<CowVal<'b, 'v>>, holds: fn(Ordering) -> bool) -> CallResult<'b, 'v> {
    give_bool(holds(compare(args.value(0), args.value(1))?))
}

fn listed<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (sought, holder): (&dyn Val, _) = (args.value(0), args.value(1));
    let Some(list) = holder.downcast_ref::<CelList>() else {
        let map = holder.as_container().ok_or_else(|| wrong_type(holder, "list or map"))?;
        return give_bool(map.contains(sought)?);
    };
    let mut found = list.inner().iter().map(|item| are_equal(item.as_ref(), sought));
    give_bool(found.find(|equal| !matches!(equal, Ok(false))).unwrap_or(Ok(false))?)
}
