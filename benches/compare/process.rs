//! What Linux reports about a process and its files, and the limits it can put on them.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::Result;

/// User and system time, with that of finished children such as Redis's rewrites.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").ok_or("unreadable process status")?;
    let times = fields.split(' ').skip(11).take(4);
    let ticks: u64 = times
        .map(str::parse::<u64>)
        .sum::<std::result::Result<_, _>>()?;
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// RssAnon: resident memory that no file backs.
pub fn heap_bytes(pid: u32) -> Result<f64> {
    status_bytes(pid, "RssAnon:")
}

fn status_bytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line
        .ok_or("the server has exited")?
        .trim_end_matches("kB")
        .trim();
    Ok(kibibytes.parse::<f64>()? * 1024.0)
}

/// Allocated space, not counting files that vanish while we look.
pub fn disk_bytes(dir: &Path) -> Result<f64> {
    let files = files(dir)?;
    let blocks: u64 = files
        .iter()
        .flat_map(fs::metadata)
        .map(|file| file.blocks())
        .sum();
    Ok(blocks as f64 * 512.0)
}

/// Drops the files from the page cache. Pages that a live process has mapped would stay.
pub fn evict(dir: &Path) -> Result {
    for path in files(dir)? {
        let file = File::open(path)?;
        file.sync_all()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        match entry?.path() {
            path if path.is_dir() => found.extend(files(&path)?),
            path => found.push(path),
        }
    }
    Ok(found)
}

pub fn raise_open_file_limit() -> Result {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(setrlimit(Resource::Nofile, limit)?)
}

/// Runs a tool to its end and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!(
            "{program}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )
        .into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub peak_bytes: f64,
}

/// Runs a tool that must succeed, and looks at its peak resident memory each millisecond.
pub fn cost_of(command: &mut Command) -> Result<Cost> {
    let log = tempfile::NamedTempFile::new()?;
    let output = log.as_file();
    command
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    let (start, mut peak_bytes) = (Instant::now(), 0.0);
    let mut child = command.spawn()?;
    loop {
        peak_bytes = status_bytes(child.id(), "VmHWM:").unwrap_or(peak_bytes);
        match child.try_wait()? {
            None => sleep(Duration::from_millis(1)),
            Some(status) if status.success() => break,
            Some(status) => {
                return Err(format!("{status}: {}", fs::read_to_string(&log)?.trim()).into());
            }
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    Ok(Cost {
        seconds,
        peak_bytes,
    })
}

/// A memory cgroup below our own, removed on drop. The limit counts the page cache too.
pub struct MemoryLimit(PathBuf);

impl MemoryLimit {
    pub fn new(bytes: u64) -> Result<Self> {
        let cgroups = fs::read_to_string("/proc/self/cgroup")?;
        let own = cgroups.lines().find_map(|line| line.split_once(":memory:"));
        let (_, own) = own.ok_or("needs the cgroup v1 memory controller")?;
        let path = format!(
            "/sys/fs/cgroup/memory{own}/millrace-bench-{}",
            std::process::id()
        );
        fs::create_dir(&path).map_err(|error| format!("needs root to make a cgroup: {error}"))?;
        let limit = Self(path.into());
        fs::write(limit.0.join("memory.limit_in_bytes"), bytes.to_string())?;
        Ok(limit)
    }

    /// A command that joins the cgroup and then becomes `program`.
    pub fn confine(&self, program: &Path) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", r#"echo $$ > "$0" && exec "$@""#]);
        command.arg(self.0.join("cgroup.procs")).arg(program);
        command
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {}: {error}", self.0.display());
        }
    }
}
