//! What is measured: each suite is a table of rows and the code that runs them.

pub mod core;
pub mod scale;
pub mod tools;
pub mod wide;
mod wide_rows;
