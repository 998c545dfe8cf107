//! Names with words that describe them, such as a flag with its default. They are kept as lines of
//! `NAME: WORD WORD`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Default)]
pub struct Facts(BTreeMap<String, BTreeSet<String>>);

impl Facts {
    pub fn add(&mut self, name: &str, words: impl IntoIterator<Item = String>) {
        self.0.entry(name.to_owned()).or_default().extend(words);
    }

    /// What the kept lines have and these facts lack.
    pub fn lacks(&self, kept: &str) -> Vec<String> {
        assert!(!kept.is_empty(), "nothing was kept");
        let check = |line: &str| {
            let (name, words) = line.split_once(':').unwrap();
            let Some(now) = self.0.get(name) else { return Some(format!("`{name}` is gone")) };
            let lost: Vec<_> = words.split_whitespace().filter(|w| !now.contains(*w)).collect();
            (!lost.is_empty()).then(|| format!("`{name}` had {lost:?}, and now has {now:?}"))
        };
        kept.lines().filter_map(check).collect()
    }
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, words)| {
            writeln!(f, "{name}:{}", words.iter().flat_map(|word| [" ", word]).collect::<String>())
        })
    }
}

#[test]
fn facts_may_be_added_and_not_lost() {
    let mut facts = Facts::default();
    facts.add("--flag", ["default=1".to_owned(), "short=-f".to_owned()]);
    assert_eq!(facts.lacks(&facts.to_string()), [""; 0]);
    assert_eq!(facts.lacks("--flag: default=1"), [""; 0]);
    assert_eq!(facts.lacks("--flag: default=2\n--other:").len(), 2);
}
