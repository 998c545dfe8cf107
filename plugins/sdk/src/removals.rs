//! Lists of label or annotation keys to remove. An entry that ends in `*` stands for every key that starts like it.

use crate::Labels;

/// Refuses a key that is malformed, or that the plugin must leave alone.
pub type KeyCheck = fn(&str) -> Result<(), String>;

/// Checks one entry of such a list. `configured` are the keys that the plugin sets.
pub fn check(pattern: &str, configured: &Labels, check: KeyCheck) -> Result<(), String> {
    match pattern.strip_suffix('*') {
        Some("") => Err("`*` needs the start of a key before it, as in `example.com/*`".into()),
        Some(prefix) => {
            check(&format!("{prefix}x")).map_err(|_| format!("no key can start with `{prefix}`"))
        }
        None if configured.contains_key(pattern) => {
            Err(format!("`{pattern}` is both set and removed"))
        }
        None => check(pattern),
    }
}

/// The keys to remove. A pattern spares those that are configured, and those that may not be named.
pub fn keys(
    present: &Labels,
    patterns: &[String],
    configured: &Labels,
    check: KeyCheck,
) -> Vec<String> {
    let is_listed = |key: &str| {
        patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => key.starts_with(prefix),
            None => key == pattern,
        })
    };
    let listed = present.keys().filter(|key| is_listed(key));
    listed.filter(|key| !configured.contains_key(*key) && check(key).is_ok()).cloned().collect()
}
