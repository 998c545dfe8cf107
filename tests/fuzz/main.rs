//! Runs the oracle that FUZZ_ORACLE names under libFuzzer. `cargo xtask fuzz` builds and starts it.

#![no_main]

use std::sync::LazyLock;

use podloom::fuzz::{ORACLES, Oracle};

static ORACLE: LazyLock<Oracle> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_ORACLE").unwrap_or_default();
    let found = ORACLES.into_iter().find(|(name, _)| *name == wanted);
    found.expect("FUZZ_ORACLE names an oracle").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ORACLE(input);
});
