//! Makes a surveyed directory whole again.
//!
//! No file is changed in place. What is intact in each damaged segment goes into a new pack, and a
//! new checkpoint then switches to those in one step, so an interrupted repair can be run again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::scan::Scan;
use super::survey::{Source, Survey, survey};
use super::{open_to_write, open_unlocked};
use crate::engine::checkpoint;
use crate::log::{Directory, Error, FileName, Segment, SegmentId, SequentialWriter, Writable};
use crate::state::{Change, StreamChange};

/// The broker soon moves on from this segment, to ones of its own size.
const NEXT_SEGMENT_BYTES: u32 = 1 << 20;

/// Surveys the directory, and repairs it if `is_wanted` says so. Returns where the originals are.
pub fn repair(
    root: &Path,
    bar: &ProgressBar,
    is_wanted: impl FnOnce(&Survey) -> bool,
) -> Result<Option<PathBuf>, Error> {
    let unwritable = open_unlocked(root)?;
    let directory = open_to_write(root)?;
    let mut survey = survey(&unwritable, bar)?;
    if !is_wanted(&survey) {
        return Ok(None);
    }
    let names = directory.list()?;
    let originals =
        keep_originals(root, &names).map_err(Error::io("keep the originals in", root))?;
    directory.sync()?;

    let pieces = survey
        .shelves
        .values()
        .flat_map(|shelving| shelving.pieces());
    let needed: BTreeSet<_> = pieces.map(|piece| piece.segment).collect();
    let packs = names.iter().filter_map(|name| match *name {
        FileName::Segment(id) if id.is_pack() => Some(id),
        _ => None,
    });
    let mut last_pack = packs.max().unwrap_or(SegmentId::pack(0));
    let mut homes = BTreeMap::new();
    bar.inc_length(needed.len() as u64);
    for (&id, source) in survey.sources.iter().filter(|(id, _)| needed.contains(id)) {
        let home = if source.is_whole {
            (id, source.len)
        } else {
            last_pack = last_pack.next();
            (
                last_pack,
                salvage(&unwritable, id, source, &directory, last_pack)?,
            )
        };
        if !source.is_indexed {
            Segment::seal(&directory, home.0, home.1)?;
        }
        homes.insert(id, home);
        bar.inc(1);
    }
    restock(&mut survey, &homes);

    Writable::create(&directory, survey.next.segment, NEXT_SEGMENT_BYTES)?;
    let kept: BTreeMap<_, _> = homes.into_values().collect();
    let snapshot = survey.replay.state.snapshot();
    checkpoint::write(
        &directory,
        &snapshot,
        survey.next,
        kept.clone().into_iter().collect(),
    )?;
    directory.remove(FileName::Stopped)?;
    for name in names {
        if matches!(name, FileName::Segment(id) | FileName::Index(id) if !kept.contains_key(&id)) {
            directory.remove(name)?;
        }
    }
    directory.sync()?;
    Ok(Some(originals))
}

/// Links every file into a new folder, which takes no time and, at first, no space.
fn keep_originals(root: &Path, names: &[FileName]) -> io::Result<PathBuf> {
    let mut number = 1;
    let folder = loop {
        let folder = root.join(format!("before-repair-{number}"));
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => break created.map(|()| folder)?,
        }
    };
    for name in names.iter().filter(|&&name| name != FileName::Reserve) {
        let name = name.to_string();
        fs::hard_link(root.join(&name), folder.join(&name))?;
    }
    fs::File::open(&folder)?.sync_all()?;
    Ok(folder)
}

/// Copies a segment's usable frames to a pack, whose index then has the slots that the survey
/// counted. Returns the pack's length.
fn salvage(
    from: &Directory,
    id: SegmentId,
    source: &Source,
    to: &Directory,
    pack: SegmentId,
) -> Result<usize, Error> {
    let name = FileName::Segment(id);
    let scan = Scan::open(from, name)?.ok_or_else(|| Error::Missing(from.path(name)))?;
    let mut file = SequentialWriter::create(to, FileName::Segment(pack))?;
    for frame in scan.record_frames(source.len) {
        file.buffer().extend_from_slice(frame.body);
        file.end_item()?;
    }
    file.finish()
}

/// Points every shelf at its entries' new homes, and mends what spoke of lost ones.
fn restock(survey: &mut Survey, homes: &BTreeMap<SegmentId, (SegmentId, usize)>) {
    let replay = &mut survey.replay;
    for (&shelf, shelving) in &survey.shelves {
        let runs = shelving
            .pieces()
            .filter_map(|piece| Some(piece.run(homes.get(&piece.segment)?.0)));
        replay
            .state
            .relocate(shelf, |entries| entries.restock(runs.collect()));
        let Some((db, key)) = replay
            .holder(shelf)
            .map(|(db, object)| (db, object.key.clone()))
        else {
            continue;
        };
        let last_id = shelving
            .pieces()
            .next_back()
            .map(|piece| piece.last_id)
            .unwrap_or_default();
        if shelf == shelf.of_stream() {
            replay.state.annotate(db, &key, |stream| {
                stream.last_id = stream.last_id.max(last_id);
                stream.entries_added = stream.entries_added.max(stream.entries.len());
            });
            continue;
        }
        let queue = replay.state.annotate(db, &key, |stream| {
            stream
                .schedule
                .as_ref()
                .map(|schedule| (schedule.due(u64::MAX).collect(), schedule.last_token))
        });
        let (queued, last_token): (BTreeSet<_>, _) = queue.flatten().unwrap_or_default();
        let found = survey.tokens.remove(&shelf).unwrap_or_default();
        let lost = queued
            .difference(&found)
            .map(|&token| StreamChange::Unscheduled {
                token,
                ordinal: u64::MAX,
                payload_len: 0,
            });
        // A message whose time is lost is due at once.
        let untimed = found
            .difference(&queued)
            .map(|&token| StreamChange::Scheduled { token, due_ms: 0 });
        lost.chain(untimed)
            .for_each(|change| replay.apply(db, &key, Change::Stream(change)));
        replay.state.annotate(db, &key, |stream| {
            stream
                .schedule
                .iter_mut()
                .for_each(|schedule| schedule.last_token = last_token.max(last_id));
        });
    }
}
