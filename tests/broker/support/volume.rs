//! An ext4 file system of its own, on a loop device. It needs root, and is unmounted when dropped.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::Server;

pub struct Volume(TempDir);

impl Volume {
    pub fn new(bytes: u64) -> Self {
        let volume = Self(TempDir::new().unwrap());
        File::create(volume.image())
            .unwrap()
            .set_len(bytes)
            .unwrap();
        fs::create_dir(volume.path()).unwrap();
        run(Command::new("mkfs.ext4")
            .args(["-q", "-m", "0"])
            .arg(volume.image()));
        volume.mount();
        volume
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("mount")
    }

    /// A server with its data here.
    pub fn serve(&self, flags: &[&str]) -> Server {
        let mut server = Server::start_with(flags);
        server.kill();
        fs::remove_dir_all(server.dir()).unwrap();
        symlink(self.path(), server.dir()).unwrap();
        server.restart();
        server
    }

    /// Stops all I/O at once, without flushing the journal or the page cache.
    #[allow(unsafe_code)]
    pub fn cut_power(&self) {
        const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587D;
        const NO_LOG_FLUSH: u32 = 2;
        let root = File::open(self.path()).unwrap();
        // SAFETY: the descriptor is open, and the request only reads the u32 that it is given.
        let status =
            unsafe { libc::ioctl(root.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &NO_LOG_FLUSH) };
        assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
    }

    /// Makes the device fail reads at this offset of a file. The block there is swapped for the
    /// file system's last, and the device is then cut short of that.
    pub fn lose_block(&self, name: &str, offset: u64) {
        let block_bytes = rustix::fs::statvfs(self.path()).unwrap().f_bsize;
        let image = File::options().write(true).open(self.image()).unwrap();
        let last = image.metadata().unwrap().len() / block_bytes - 1;
        self.wait_for_unmount();
        let swap = format!("bmap {name} {} {last}", offset / block_bytes);
        for request in [swap, format!("setb {last}")] {
            run(Command::new("debugfs")
                .args(["-w", "-R", &request])
                .arg(self.image()));
        }
        self.mount();
        image.set_len(last * block_bytes).unwrap();
        let mut find = Command::new("findmnt");
        let device = find
            .args(["-no", "SOURCE"])
            .arg(self.path())
            .output()
            .unwrap()
            .stdout;
        run(Command::new("losetup").args(["-c", str::from_utf8(&device).unwrap().trim()]));
    }

    /// Holds up all writes while `work` runs.
    pub fn while_frozen<T>(&self, work: impl FnOnce() -> T) -> T {
        run(Command::new("fsfreeze").arg("--freeze").arg(self.path()));
        let outcome = catch_unwind(AssertUnwindSafe(work));
        run(Command::new("fsfreeze").arg("--unfreeze").arg(self.path()));
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub fn remount(&self) {
        self.wait_for_unmount();
        self.mount();
    }

    fn wait_for_unmount(&self) {
        // A process that another test is starting can hold one of our descriptors for a moment.
        super::wait_until("the volume is unmounted", || self.unmount());
    }

    fn image(&self) -> PathBuf {
        self.0.path().join("image")
    }

    fn mount(&self) {
        run(Command::new("mount")
            .args(["-o", "loop"])
            .arg(self.image())
            .arg(self.path()));
    }

    fn unmount(&self) -> bool {
        let status = Command::new("umount").arg(self.path()).status();
        status.is_ok_and(|status| status.success())
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        self.unmount();
    }
}

#[track_caller]
fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?} failed");
}
