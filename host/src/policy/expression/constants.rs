//! Values that an expression writes out as a call, such as `quantity('2')`. They are read once, when it compiles.

use cel::common::ast::CallExpr;
use cel::common::value::CowVal;

use super::cost;
use super::fault::ExpressionFault;
use super::library::{LIBRARY, Library};
use super::syntax::literal_text;
use super::values::{CelValue, string};

const READERS: [&str; 7] = ["quantity", "semver", "duration", "timestamp", "ip", "cidr", "url"];
/// Far more than reading an expression's longest text takes.
const BUDGET: usize = 10_000;

/// `None` for any other call.
pub fn value_of(call: &CallExpr) -> Option<Result<CelValue, ExpressionFault>> {
    let is_reader = call.target.is_none() && READERS.contains(&call.func_name.as_str());
    let [text] = &call.args[..] else { return None };
    let args = vec![CowVal::Owned(string(literal_text(text).filter(|_| is_reader)?))];
    let read = LIBRARY.env.find_overload(&Library::own_name(&call.func_name, false), &args)?;
    cost::within(BUDGET, || Ok(read(args)?.into_owned()))
}
