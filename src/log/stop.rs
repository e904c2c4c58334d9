//! The `stopped` file: how far the log had come at a clean shutdown, or when it was backed up.
//!
//! The log's own marks stand at its end, and can be lost together with it. This one stands apart.
//! It stays true as the log grows, and it holds no data, so one that cannot be read is ignored.

use super::frame::Frame;
use super::header::{self, Header};
use super::{Directory, Error, FileName, SequentialWriter};

/// Records that every frame up to `sequence` is on disk.
pub fn write(directory: &Directory, sequence: u64) -> Result<(), Error> {
    let mut file = SequentialWriter::create(directory, FileName::Stopped)?;
    file.buffer().extend_from_slice(&sequence.to_le_bytes());
    file.finish()?;
    directory.sync()
}

/// The number of a frame that the log is known to have reached, or zero.
pub fn read(directory: &Directory) -> Result<u64, Error> {
    let file = match directory.open(FileName::Stopped) {
        Err(Error::Missing(_)) => return Ok(0),
        opened => opened?,
    };
    let map = file.map_all()?;
    let header = Header::read(&file, map.all(), FileName::Stopped).ok();
    let frame = header.and_then(|header| Frame::read(map.all(), header.salt(), header::LEN));
    let sequence = frame.and_then(|frame| frame.body.try_into().ok());
    Ok(sequence.map_or(0, u64::from_le_bytes))
}
