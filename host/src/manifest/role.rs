//! Whether a file holds whole objects, or only something that another tool makes them from.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::patch::is_json_patch;
use super::source::{MAX_SOURCE_BYTES, Role, Source};
use crate::support::disk;

const TYPE_KEYS: [&str; 2] = ["apiVersion", "kind"];
static TYPE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\b(apiVersion|kind)["']?\s*:"#).expect("it is a regular expression")
});

/// Whether it is a Helm chart's `Chart.yaml`, or one of its templates.
pub fn is_part_of_chart(file: &Path) -> bool {
    let holds_templates = |folder: &Path| {
        folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file()
    };
    file.ends_with("Chart.yaml")
        || std::path::absolute(file).is_ok_and(|file| file.ancestors().any(holds_templates))
}

/// For a file that cannot be decoded. A manifest in another encoding still shows its keys, and stays an error.
pub fn lacks_type_keys(file: &Path) -> bool {
    disk::read_file(file, MAX_SOURCE_BYTES)
        .is_ok_and(|bytes| !TYPE_KEY.is_match(&String::from_utf8_lossy(&bytes).replace('\0', "")))
}

/// Also for a list of objects, which is a manifest with a mistake in it.
fn states_a_type(value: &Value) -> bool {
    match value {
        Value::Array(items) => {
            items.iter().any(|item| TYPE_KEYS.iter().all(|key| item[key].is_string()))
        }
        _ => TYPE_KEYS.iter().any(|key| value.get(key).is_some()),
    }
}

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

    /// Whether it plainly holds something else, such as settings or data: nothing in it has an `apiVersion` or a
    /// `kind`. A file that does not parse is judged by its text, so that a broken manifest stays an error.
    pub fn is_no_manifest(&self) -> bool {
        // Most manifests show it at once, and are not parsed for this.
        let opens_with_type = |text: &str| {
            let key = text
                .strip_prefix('{')
                .map_or(text, |rest| rest.trim_start())
                .trim_start_matches('"');
            let rest = TYPE_KEYS.iter().find_map(|wanted| key.strip_prefix(wanted));
            rest.is_some_and(|rest| rest.starts_with([':', '"']))
        };
        let mut starts = [self.text.trim_start()].into_iter().chain(self.text.lines());
        if !matches!(self.role, Role::Unlisted) || starts.any(opens_with_type) {
            return false;
        }
        match self.values() {
            Ok(all) => !all.is_empty() && !all.iter().any(states_a_type),
            Err(_) => !TYPE_KEY.is_match(&self.text),
        }
    }

    fn is_json_patch(&self) -> bool {
        let mut lines = self.text.lines().map(str::trim_start);
        let first = lines
            .find(|line| !(line.is_empty() || line.starts_with('#') || line.starts_with("---")));
        let opens_a_list = first.is_some_and(|line| line.starts_with(['-', '[']));
        opens_a_list && self.values().is_ok_and(|all| all.iter().all(is_json_patch))
    }
}
