//! Reads a file of which the device may have lost some sectors.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The page cache fails a whole page for any sector of it.
const PAGE_BYTES: usize = 4 << 10;
const CHUNK_BYTES: usize = 256 << 10;

/// Fills `bytes` from the start of the file. Returns the stretches that are lost. They are zeros,
/// like whatever lies past the file's end.
pub fn read(file: &impl FileExt, bytes: &mut [u8]) -> io::Result<Vec<Range<usize>>> {
    let mut lost: Vec<Range<usize>> = Vec::new();
    let (mut at, mut step) = (0, CHUNK_BYTES);
    while at < bytes.len() {
        let end = bytes.len().min((at / step + 1) * step);
        match file.read_at(&mut bytes[at..end], at as u64) {
            Ok(0) => break,
            Ok(len) => (at, step) = (at + len, CHUNK_BYTES),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if !is_bad_sector(&error) => return Err(error),
            Err(_) if step > PAGE_BYTES => step = PAGE_BYTES,
            Err(_) => {
                bytes[at..end].fill(0);
                let start = lost.pop_if(|last| last.end == at).map(|last| last.start);
                lost.push(start.unwrap_or(at)..end);
                at = end;
            }
        }
    }
    Ok(lost)
}

/// Reads the first `len` bytes, and so brings them into the page cache.
pub fn is_readable(file: &impl FileExt, len: usize) -> bool {
    let mut buffer = vec![0; CHUNK_BYTES.min(len)];
    chunks(len).all(|chunk| {
        let bytes = &mut buffer[..chunk.len()];
        file.read_exact_at(bytes, chunk.start as u64).is_ok()
    })
}

/// Cuts a file into stretches that stay in the processor's cache.
pub fn chunks(len: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..len).step_by(CHUNK_BYTES);
    starts.map(move |start| start..len.min(start + CHUNK_BYTES))
}

/// What devices give for a bad sector, and file systems for a failed checksum.
fn is_bad_sector(error: &io::Error) -> bool {
    use libc::{EBADMSG, EIO, ENODATA, EUCLEAN};
    matches!(
        error.raw_os_error(),
        Some(EIO | ENODATA | EBADMSG | EUCLEAN)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Holds ones, and fails any read that touches one of these pages.
    struct Scratched(&'static [usize], i32);

    impl FileExt for Scratched {
        fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
            let (first, last) = (offset as usize, offset as usize + bytes.len() - 1);
            bytes.fill(1);
            match (first / PAGE_BYTES..=last / PAGE_BYTES).any(|page| self.0.contains(&page)) {
                true => Err(io::Error::from_raw_os_error(self.1)),
                false => Ok(bytes.len()),
            }
        }

        fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    #[test]
    fn only_bad_pages_are_lost_and_other_errors_are_not_damage() {
        let page = |number| number * PAGE_BYTES;
        let mut bytes = vec![0; page(600) + 7];
        let lost = read(&Scratched(&[0, 255, 256, 600], libc::EIO), &mut bytes).unwrap();
        let expected = [0..page(1), page(255)..page(257), page(600)..bytes.len()];
        assert_eq!(lost, expected);
        let is_kept = |at| !lost.iter().any(|stretch| stretch.contains(&at));
        assert!((0..bytes.len()).all(|at| bytes[at] == u8::from(is_kept(at))));
        assert!(is_readable(&Scratched(&[600], libc::EIO), page(600)));
        assert!(!is_readable(&Scratched(&[600], libc::EIO), page(600) + 1));
        assert!(read(&Scratched(&[3], libc::ENOMEM), &mut bytes).is_err());
    }
}
