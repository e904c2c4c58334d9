//! What the kernel says about this process. Without `/proc` there is nothing to report.

use std::fs;

use rustix::param::{clock_ticks_per_second, page_size};

pub struct Memory {
    pub heap_bytes: u64,
    /// With the mapped pages of the log, which the kernel takes back when it needs them.
    pub resident_bytes: u64,
}

pub fn memory() -> Option<Memory> {
    let statm = fs::read_to_string("/proc/self/statm").ok()?;
    let (resident, shared) = two_numbers(&statm, 1)?;
    Some(Memory {
        heap_bytes: resident.saturating_sub(shared) * page_size() as u64,
        resident_bytes: resident * page_size() as u64,
    })
}

/// Seconds in the program and in the kernel.
pub fn cpu_seconds() -> Option<(f64, f64)> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name, in brackets, may hold spaces.
    let (user, system) = two_numbers(stat.rsplit_once(')')?.1, 11)?;
    let seconds = |ticks| ticks as f64 / clock_ticks_per_second() as f64;
    Some((seconds(user), seconds(system)))
}

fn two_numbers(line: &str, skipped: usize) -> Option<(u64, u64)> {
    let mut numbers = line.split_whitespace().skip(skipped).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
