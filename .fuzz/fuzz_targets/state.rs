#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| infertap::internals::fuzz::state(input).unwrap());
