//! One program runs every target, so that there is one thing to link.
#![no_main]

libfuzzer_sys::fuzz_target!(init: kemward_fuzz::prepare(), |input: &[u8]| kemward_fuzz::run(input));
