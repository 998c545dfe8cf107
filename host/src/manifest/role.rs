//! Whether a file holds whole objects, or only something that another tool makes them from.

use super::patch::is_json_patch;
use super::source::{Role, Source};

impl Source {
    /// Why the whole file is left alone, if it is.
    pub fn exemption(&self) -> Option<&str> {
        match &self.role {
            Role::Fragment(reason) | Role::Opaque(reason) => Some(reason),
            Role::Unlisted | Role::Resource(_) => None,
        }
    }

    /// Marks a fragment that cannot be read as objects, and a JSON patch, so that neither is an error.
    pub fn mark_if_opaque(&mut self) {
        let reason = match &self.role {
            Role::Fragment(reason)
                if self.each_document(|document| document.objects().map(drop)).is_err() =>
            {
                reason.clone()
            }
            Role::Unlisted if self.path.is_some() && self.is_json_patch() => {
                "it is a JSON patch".to_owned()
            }
            _ => return,
        };
        self.role = Role::Opaque(reason);
    }

    fn is_json_patch(&self) -> bool {
        let mut lines = self.text.lines().map(str::trim_start);
        let first = lines
            .find(|line| !(line.is_empty() || line.starts_with('#') || line.starts_with("---")));
        let opens_a_list = first.is_some_and(|line| line.starts_with(['-', '[']));
        opens_a_list && self.values().is_ok_and(|all| all.iter().all(is_json_patch))
    }
}
