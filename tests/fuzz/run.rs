//! The fuzzer's entry. `.ci/fuzz` builds and runs it.
#![no_main]

mod targets;

use std::{env::var, sync::LazyLock};

static TARGET: LazyLock<String> = LazyLock::new(|| var("FUZZ_TARGET").expect("run it through .ci/fuzz"));

fn plant_seeds() {
    for (number, seed) in targets::seeds(&TARGET).into_iter().enumerate() {
        std::fs::write(format!("{}/seed-{number}", var("FUZZ_CORPUS").unwrap()), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |bytes: &[u8]| {
    targets::run(&TARGET, bytes);
});
