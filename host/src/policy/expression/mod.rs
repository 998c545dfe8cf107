//! Expressions in CEL: compiled when a policy loads, and evaluated before a plugin is called.

mod check;
mod compile;
mod constants;
mod cost;
mod device;
mod evaluate;
mod fault;
mod fields;
mod library;
mod lowering;
mod opaque;
mod pod;
mod quantity;
mod references;
mod rewrite;
mod syntax;
#[cfg(test)]
mod tests;
mod time;
mod values;
mod variables;

pub use check::Declarations;
pub use compile::compile;
pub use device::DeviceSelector;
pub use evaluate::{Expression, ExpressionError};
pub use fault::FaultKind;
pub use fields::{ExpressionSubject, SPEC_FIELDS};
pub use values::{CelValue, from_json};
pub use variables::{LookupValues, Variables};
