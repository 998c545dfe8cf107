//! The error that a user sees: where, what, and what to do next.

use std::fmt;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// Bad usage, or a bad policy, manifest or plugin file.
    Input,
    /// A denial, a plugin's failure, or what a check was run to find.
    Refused,
    /// A cluster or a registry gave no answer, or asked to be tried later.
    Unavailable,
    /// A cluster or a registry does not accept the credentials for this.
    Forbidden,
    /// A cluster or a registry has no such thing.
    NotFound,
    /// This machine failed at it, as with a full disk or a port in use.
    System,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn refusal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Puts a place, such as `app.yaml:12`, before the message.
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn exit_code(&self) -> u8 {
        if self.kind == ErrorKind::Refused { 1 } else { 2 }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

/// An error with its causes, leaving out those that its text already holds.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

pub trait Context<T> {
    /// Turns a library's error into "cannot `what`: causes".
    fn cannot(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn cannot(self, what: impl fmt::Display) -> Result<T> {
        let message = |error: E| format!("cannot {what}: {}", causes(&error));
        self.map_err(|error| Problem::new(ErrorKind::System, message(error)))
    }
}
