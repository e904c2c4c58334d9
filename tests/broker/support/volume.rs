//! An ext4 file system of its own, on a loop device. It needs root, and is unmounted when dropped.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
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

    pub fn remount(&self) {
        // A process that another test is starting can hold one of our descriptors for a moment.
        super::wait_until("the volume is unmounted", || self.unmount());
        self.mount();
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
