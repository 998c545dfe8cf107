//! What several rules on a new node's labels leave open.

use std::ops::RangeInclusive;

use crate::model::types::Requirement;

/// Those of a pool, and those that a pod adds.
#[derive(Clone, Copy)]
pub struct LabelRules<'a>(pub &'a [Requirement], pub &'a [Requirement]);

pub fn rule<T: ToString>(
    key: &str,
    operator: &str,
    values: impl IntoIterator<Item = T>,
) -> Requirement {
    let values = values.into_iter().map(|value| value.to_string()).collect();
    Requirement { key: key.to_owned(), operator: operator.to_owned(), values }
}

impl<'a> LabelRules<'a> {
    pub fn on(self, key: &str) -> impl Iterator<Item = &'a Requirement> {
        self.0.iter().chain(self.1).filter(move |rule| rule.key == key)
    }

    /// `None` stands for the label's absence.
    pub fn allow(self, key: &str, value: Option<&str>) -> bool {
        self.on(key).all(|rule| rule.accepts(value))
    }

    /// The allowed values, if some rule lists them.
    pub fn listed(self, key: &str) -> Option<Vec<&'a str>> {
        let values = self.on(key).find(|rule| rule.operator == "In")?.values.iter();
        Some(values.map(String::as_str).filter(|value| self.allow(key, Some(value))).collect())
    }

    /// From the least allowed number in the range to the greatest.
    pub fn narrow(self, key: &str, range: RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        if let Some(listed) = self.listed(key) {
            let numbers = listed.iter().filter_map(|value| value.parse().ok());
            let numbers = numbers.filter(|number| range.contains(number));
            return Some(numbers.clone().min()?..=numbers.max()?);
        }
        let (mut least, mut most) = range.into_inner();
        for rule in self.on(key) {
            let bound = || rule.values.first()?.parse::<u64>().ok();
            match rule.operator.as_str() {
                "Gt" => least = least.max(bound().map_or(0, |bound| bound.saturating_add(1))),
                "Lt" => most = most.min(bound()?.checked_sub(1)?),
                "DoesNotExist" => return None,
                _ => {}
            }
        }
        let is_ruled_out = least == most && !self.allow(key, Some(&least.to_string()));
        (least <= most && !is_ruled_out).then_some(least..=most)
    }
}
