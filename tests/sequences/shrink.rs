//! Makes a failing sequence as short and as plain as it can be.

use serde_json::Value;

use super::common::events::{Event, Sequence};

/// `fails` gives the place of the event at which a sequence fails in the same way.
pub fn shrink(mut sequence: Sequence, fails: impl Fn(&Sequence) -> Option<usize>) -> Sequence {
    loop {
        let before = sequence.clone();
        let mut keep_if_failing = |change: &dyn Fn(&Sequence) -> Option<Sequence>| {
            let candidate = change(&sequence).filter(|candidate| *candidate != sequence);
            if let Some((last, mut candidate)) = candidate.and_then(|of| Some((fails(&of)?, of))) {
                candidate.events.truncate(last + 1);
                sequence = candidate;
            }
        };
        for size in [16, 4, 1] {
            for start in (0..before.events.len()).step_by(size).rev() {
                keep_if_failing(&|sequence| without_events(sequence, start, size));
            }
        }
        for place in 0..before.events.len() {
            keep_if_failing(&|sequence| with_shorter_wait(sequence, place));
        }
        for pointer in options(&before) {
            keep_if_failing(&|sequence| without_option(sequence, &pointer));
        }
        if sequence == before {
            return sequence;
        }
    }
}

fn without_events(sequence: &Sequence, start: usize, size: usize) -> Option<Sequence> {
    let mut shorter = sequence.clone();
    let end = sequence.events.len().min(start + size);
    (start < end).then(|| drop(shorter.events.drain(start..end))).map(|()| shorter)
}

fn with_shorter_wait(sequence: &Sequence, place: usize) -> Option<Sequence> {
    let mut shorter = sequence.clone();
    let Event::Wait(seconds @ 2..) = shorter.events.get_mut(place)? else { return None };
    *seconds /= 2;
    Some(shorter)
}

/// Each setting of a workload or a policy that is not the default, as the pointer to its holder and its key.
fn options(sequence: &Sequence) -> Vec<(String, String)> {
    let written = serde_json::to_value(sequence).unwrap();
    let mut found = Vec::new();
    for list in ["workloads", "policies"] {
        for (place, setup) in written[list].as_array().unwrap().iter().enumerate() {
            let keys = setup.as_object().unwrap().keys();
            found.extend(keys.map(|key| (format!("/{list}/{place}"), key.clone())));
        }
    }
    found
}

fn without_option(sequence: &Sequence, (holder, key): &(String, String)) -> Option<Sequence> {
    let mut written = serde_json::to_value(sequence).ok()?;
    written.pointer_mut(holder).and_then(Value::as_object_mut)?.remove(key);
    serde_json::from_value(written).ok()
}
