//! What a run over files has to say beside its result.

use super::batch::Unreached;
use super::console::{self, Diagnostic};

/// A note needs no action.
#[derive(Default)]
pub struct Remarks {
    pub notes: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// These become warnings at the end, since their advice depends on all objects of their kind.
    pub unreached: Vec<Unreached>,
}

impl Remarks {
    pub fn append(&mut self, more: Self) {
        self.notes.extend(more.notes);
        self.warnings.extend(more.warnings);
        self.unreached.extend(more.unreached);
    }

    pub fn print(mut self) {
        console::notes(&self.notes);
        self.warnings.extend(Unreached::warnings(&self.unreached));
        console::placed_warnings(&self.warnings);
    }
}
