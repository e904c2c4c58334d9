//! A Unix socket and its file. The file goes with the listener; one that a killed broker left is
//! replaced, and nothing else ever is.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixSocket};

pub(super) struct SocketFile {
    pub listener: UnixListener,
    pub path: PathBuf,
}

impl SocketFile {
    /// A `mode` of 0 leaves the permissions to the umask.
    pub fn bind(path: &Path, mode: u32, backlog: u32) -> io::Result<Self> {
        if is_abandoned(path) {
            fs::remove_file(path)?;
        }
        let socket = UnixSocket::new_stream()?;
        socket.bind(path)?;
        // Before listening, so that nobody gets in under the umask's permissions.
        if mode != 0 {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        Ok(Self {
            listener: socket.listen(backlog)?,
            path: path.to_owned(),
        })
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // If this fails, the next start replaces the file.
        _ = fs::remove_file(&self.path);
    }
}

fn is_abandoned(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|e| e.kind() == io::ErrorKind::ConnectionRefused)
}
