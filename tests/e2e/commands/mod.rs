//! The commands, but for `plan` and `plugin`.

mod apply;
mod bad_input;
mod explain;
mod policy_tests;
mod why;
