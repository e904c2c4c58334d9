//! What the fuzz targets share. All of it runs in one thread, on a simulated disk.

#[path = "../../broker/simulation/disk.rs"]
pub mod disk;
#[path = "../../broker/support/reply.rs"]
pub mod reply;

pub mod contents;
pub mod damage;
pub mod grammar;
pub mod mutation;
pub mod node;
mod vocabulary;

/// With `FUZZ_TRACE` set, prints what an input does. It is for running one that has failed.
pub fn trace(line: impl FnOnce() -> String) {
    if std::env::var_os("FUZZ_TRACE").is_some() {
        eprintln!("{}", line());
    }
}
