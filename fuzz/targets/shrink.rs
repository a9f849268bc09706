#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tensorplan_fuzz::run(tensorplan::fuzzing::shrink, data));
