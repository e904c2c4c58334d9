//! Reads a directory in which the checkpoint was changed.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| millrace_fuzz::damage::run(&["checkpoint"], input));
