//! Reads a directory in which a segment of the log, or a pack, was changed.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| millrace_fuzz::damage::run(&[".log", ".pack"], input));
