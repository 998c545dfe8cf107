//! What helps an author find why the host stopped a call: where it was, and what it had printed.

use std::fmt;

use wasmtime::WasmBacktrace;

use crate::support::text::clip;

/// A core module of this name has names for the author's functions, and for no others.
pub const AUTHORS_MODULE: &str = "plugin";
const MAX_PLACE_BYTES: usize = 200;

/// Where in its source a call is known to have been.
#[derive(Default)]
pub enum CallSite {
    #[default]
    Unknown,
    /// It has called no method since it named this place.
    At {
        file: String,
        line: u32,
    },
    After {
        file: String,
        line: u32,
    },
}

/// The end of a failure's message. It is empty if nothing is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clues(String);

impl CallSite {
    /// A method has returned.
    pub fn move_on(&mut self) {
        if let Self::At { file, line } = self {
            *self = Self::After { file: std::mem::take(file), line: *line };
        }
    }
}

/// The innermost of the author's functions on the stack, if the plugin says which those are.
fn authors_function(error: &wasmtime::Error) -> Option<&str> {
    let frames = error.downcast_ref::<WasmBacktrace>()?.frames().iter();
    let mut own = frames.filter(|frame| frame.module().name() == Some(AUTHORS_MODULE));
    own.find_map(|frame| frame.func_name())
}

impl Clues {
    /// For a call that a method stopped.
    pub fn of_method(error: &wasmtime::Error, call_site: &CallSite, output: &str) -> Self {
        match call_site {
            CallSite::At { file, line } => {
                Self::new(format!(", at {}:{line}", clip(file, MAX_PLACE_BYTES)), output)
            }
            _ => Self::of_own_code(error, call_site, output),
        }
    }

    /// For a call that was stopped in its own code, which may have run on since it named a place.
    pub fn of_own_code(error: &wasmtime::Error, call_site: &CallSite, output: &str) -> Self {
        let place = match (authors_function(error), call_site) {
            (Some(name), _) => format!(", in {}", clip(name, MAX_PLACE_BYTES)),
            (None, CallSite::At { file, line } | CallSite::After { file, line }) => {
                format!(", last seen at {}:{line}", clip(file, MAX_PLACE_BYTES))
            }
            (None, CallSite::Unknown) => String::new(),
        };
        Self::new(place, output)
    }

    /// For a call that aborted. A panic prints a better place than the host knows.
    pub fn of_abort(output: &str) -> Self {
        Self::new(String::new(), output)
    }

    fn new(place: String, output: &str) -> Self {
        Self(match output.trim() {
            "" => place,
            // Go's runtime indents with tabs, which a terminal would be shown as escapes.
            output => format!("{place}, after printing:\n{}", output.replace('\t', "    ")),
        })
    }
}

impl fmt::Display for Clues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
