//! Turns the text of an expression into one that can be evaluated.

use super::check::{Checker, Declarations};
use super::evaluate::Expression;
use super::references::Usage;
use super::rewrite::Rewriter;
use super::syntax;
use crate::support::error::Problem;

const MAX_SOURCE_BYTES: usize = 4096;

pub fn compile(source: &str, declarations: &Declarations) -> Result<Expression, Problem> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Problem::input(format!(
            "the expression is longer than {MAX_SOURCE_BYTES} bytes"
        ))
        .hint("put long tables into a ConfigMap, and look that up"));
    } else if source.trim().is_empty() {
        return Err(Problem::input("the expression is empty")
            .hint("in YAML, put one that starts with `!` in double quotes"));
    }
    let (mut tree, positions) = syntax::parse(source)?;
    let mut checker = Checker::new(declarations, source, positions);
    checker.check(&mut tree)?;
    let mut rewriter = Rewriter::new(checker.has_quantities);
    rewriter.rewrite(&mut tree, Usage::Value);
    let Rewriter { references, constants, .. } = rewriter;
    Ok(Expression { source: source.trim().to_owned(), tree, references, constants })
}
