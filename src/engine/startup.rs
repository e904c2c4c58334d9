//! Opens a data directory: loads the checkpoint, maps the segments and replays the log's tail.

use std::sync::Arc;
use std::time::Instant;

use super::space::SpaceKeeper;
use super::{Engine, Maintenance, Progress, Waiters, Watches, checkpoint};
use crate::log::{
    self, Directory, Disk, Error, FileName, Position, Recovered, ReplayStart, Segment, Segments,
    Writable,
};
use crate::state::{Place, State, read_records, scan_entries};

/// Never starts empty in place of data that it cannot read, and deletes nothing until all that it
/// needs has been found.
pub fn open(disk: Arc<dyn Disk>, segment_bytes: u64) -> Result<(Engine, Maintenance), Error> {
    let began = Instant::now();
    let directory = Directory::new(disk, scan_entries);
    let mut space = SpaceKeeper::new(&directory, segment_bytes)?;
    if is_unused(&directory)? {
        Writable::create(
            &directory,
            ReplayStart::ORIGIN.segment,
            space.segment_bytes() as u32,
        )?;
        checkpoint::write(
            &directory,
            &State::default().snapshot(),
            ReplayStart::ORIGIN,
            Vec::new(),
        )?;
    }

    let (manifest, mut state, checkpoint_len) = checkpoint::read(&directory)?;
    let mut segments = Segments::new(&directory);
    for &(id, len) in &manifest.segments {
        segments.insert(Segment::open_sealed(&directory, id, len)?);
    }
    let mut replayed = 0u64;
    let Recovered {
        log,
        segments: tail,
        ended,
    } = log::recover(&directory, manifest.start, |segment, frame| {
        read_records(frame.body, frame.body_offset(), |record, payload_offset| {
            state.apply(
                record,
                Place {
                    segment,
                    payload_offset,
                    end: Position::default(),
                },
            );
            replayed += 1;
        })
    })?;
    tail.into_iter()
        .for_each(|segment| _ = segments.insert(segment));
    remove_leftovers(&directory, &segments)?;
    space.tend(checkpoint_len as u64)?;

    let objects = || state.databases().flat_map(|(_, database)| database.scan(0));
    let streams = || objects().filter_map(|(_, object)| object.value.as_stream());
    let groups = || streams().flat_map(|stream| stream.groups());
    tracing::info!(
        keys = objects().count(),
        entries = streams().map(|stream| stream.entries.len()).sum::<u64>(),
        groups = groups().count(),
        pending = groups().map(|(_, group)| group.pending.len()).sum::<u64>(),
        replayed_records = replayed,
        "recovered in {} ms",
        began.elapsed().as_millis()
    );

    let maintenance = Maintenance::new(directory, space, &segments);
    let engine = Engine {
        logged_since_cut: ended.iter().map(|&(_, len)| len as u64).sum(),
        progress: Progress {
            checkpoint_bytes: checkpoint_len as u64,
            ..Progress::default()
        },
        space: maintenance.space(),
        waiters: Waiters::default(),
        watches: Watches::default(),
        cut: None,
        state,
        log,
        segments,
        ended,
    };
    Ok((engine, maintenance))
}

/// Whether the directory is empty, or holds only what an interrupted first start leaves.
fn is_unused(directory: &Directory) -> Result<bool, Error> {
    for name in directory.list()? {
        let is_in_use = match name {
            FileName::Segment(id) if id == ReplayStart::ORIGIN.segment => {
                log::has_frames(directory, id)?
            }
            FileName::NextCheckpoint => false,
            _ => true,
        };
        if is_in_use {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Removes what maintenance had not finished making or deleting.
fn remove_leftovers(directory: &Directory, segments: &Segments) -> Result<(), Error> {
    // After a kill, the checkpoint that was read may not yet be the durable one.
    directory.sync()?;
    for name in directory.list()? {
        let is_leftover = match name {
            FileName::Segment(id) => segments.get(id).is_err(),
            FileName::Index(id) => !segments.get(id).is_ok_and(|segment| segment.is_sealed()),
            FileName::NextCheckpoint => true,
            FileName::Checkpoint | FileName::Torn(_) | FileName::Reserve | FileName::Stopped => {
                false
            }
        };
        if is_leftover {
            directory.remove(name)?;
        }
    }
    Ok(())
}
