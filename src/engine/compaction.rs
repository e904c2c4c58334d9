//! Compaction: copies the live entries of mostly dead segments into a pack, grouped by shelf.
//!
//! It works from a snapshot, with no lock. An entry that is deleted meanwhile is copied all the
//! same, and stays deleted, since liveness does not depend on where an entry is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::DiskSpace;
use crate::log::{Directory, Error, FileName, Segment, SegmentId, Segments, SequentialWriter};
use crate::state::stream::{Direction, Entries, Move, Shelf};
use crate::state::{Change, Object, Record, Snapshot};

/// This many small or scattered files are merged, even if little in them is dead.
const MERGE_COUNT: usize = 8;
/// Below this many entries a run, the runs of a segment are worth merging for the heap they take.
const SCATTERED_RUN_LEN: u64 = 32;
const SCATTERED_RUNS: u64 = 4096;

/// What is live in a segment.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// An estimate that includes records and locators, and errs on the high side.
    disk_bytes: u64,
    entries: u64,
    runs: u64,
}

/// Only segments with live entries are present.
pub(super) fn usage(snapshot: &Snapshot) -> BTreeMap<SegmentId, Usage> {
    let mut usage = BTreeMap::<_, Usage>::new();
    for (_, object, entries) in shelves(snapshot) {
        for run in entries.runs() {
            let count = entries.count(&run.ordinals);
            let usage = usage.entry(run.segment).or_default();
            usage.disk_bytes += run.live_bytes + count * Entries::overhead_bytes(object.key.len());
            usage.entries += count;
            usage.runs += 1;
        }
    }
    usage
}

fn shelves(snapshot: &Snapshot) -> impl Iterator<Item = (u8, &Object, &Entries)> {
    snapshot.objects().flat_map(|(db, object)| {
        object
            .value
            .shelves()
            .map(move |entries| (db, object, entries))
    })
}

/// The segments for one pack, or none if no copying is worth it.
pub(super) fn choose(
    usage: &BTreeMap<SegmentId, Usage>,
    segments: &Segments,
    segment_bytes: u64,
    space: DiskSpace,
) -> BTreeSet<SegmentId> {
    let free_bytes = space.free_bytes;
    // On a full disk, a smaller gain is worth the copying.
    let live_eighths = if space.is_full { 7 } else { 4 };
    let sized = usage.iter().filter_map(|(&id, &usage)| {
        let segment = segments
            .get(id)
            .ok()
            .filter(|segment| !segment.is_known_damaged())?;
        let (len, index_len) = segment.sealed_lens()?;
        Some((id, usage, (len + index_len) as u64))
    });
    let mut sparse: Vec<_> = sized
        .clone()
        .filter(|(_, live, size)| live.disk_bytes < size / 8 * live_eighths)
        .collect();
    sparse.sort_by_key(|(_, live, size)| live.disk_bytes * 1024 / size);
    let dead_bytes: u64 = sparse
        .iter()
        .map(|(_, live, size)| size - live.disk_bytes)
        .sum();
    let small: Vec<_> = sized
        .clone()
        .filter(|(_, live, _)| live.disk_bytes < segment_bytes / 8)
        .collect();
    let is_scattered =
        |live: &Usage| live.runs >= SCATTERED_RUNS && live.entries < live.runs * SCATTERED_RUN_LEN;
    let scattered: Vec<_> = sized
        .filter(|(id, live, _)| !id.is_pack() && is_scattered(live))
        .collect();

    // Some slack: the oldest segment of a queue is about to die with no help.
    let (candidates, budget) = if dead_bytes > (2 * segment_bytes).min(free_bytes / 8) {
        (sparse, segment_bytes)
    } else if small.len() >= MERGE_COUNT {
        (small, segment_bytes)
    } else if scattered.len() >= MERGE_COUNT && free_bytes > 4 * MERGE_COUNT as u64 * segment_bytes
    {
        (
            scattered,
            (MERGE_COUNT as u64 * segment_bytes * 3 / 2).min(2 << 30),
        )
    } else {
        return BTreeSet::new();
    };
    let mut copied = 0;
    let fitting = candidates.into_iter().take_while(|(_, live, _)| {
        let is_first = copied == 0;
        copied += live.disk_bytes;
        (is_first || copied <= budget) && copied <= free_bytes / 3 * 2
    });
    fitting.map(|(id, ..)| id).collect()
}

pub(super) struct Pack {
    pub segment: Arc<Segment>,
    pub moves: HashMap<Shelf, Vec<Move>>,
}

/// Writes pack `id` durably, with the live entries of the `chosen` segments.
pub(super) fn write_pack(
    directory: &Directory,
    id: SegmentId,
    snapshot: &Snapshot,
    segments: &Segments,
    chosen: &BTreeSet<SegmentId>,
) -> Result<Pack, Error> {
    let is_affected = |entries: &Entries| {
        entries
            .runs()
            .iter()
            .any(|run| chosen.contains(&run.segment))
    };
    let mut affected: Vec<_> = shelves(snapshot)
        .filter(|(_, _, entries)| is_affected(entries))
        .collect();
    // The order of the index, so that an entry's slot is the number of entries before it.
    affected.sort_unstable_by_key(|(_, _, entries)| entries.shelf());

    let mut file = SequentialWriter::create(directory, FileName::Segment(id))?;
    let mut moves = HashMap::<_, Vec<Move>>::default();
    let mut slot = 0;
    for (db, object, entries) in affected {
        let shelf = entries.shelf();
        let runs: Vec<_> = entries.runs().iter().collect();
        let stretches =
            runs.chunk_by(|a, b| chosen.contains(&a.segment) == chosen.contains(&b.segment));
        for stretch in stretches.filter(|stretch| chosen.contains(&stretch[0].segment)) {
            let ordinals = stretch[0].ordinals.start..stretch[stretch.len() - 1].ordinals.end;
            let first_slot = slot;
            for entry in entries.walk(segments, ordinals.clone(), Direction::Forward) {
                let entry = entry?;
                let change = Change::Added {
                    shelf,
                    ordinal: entry.ordinal(),
                    id: entry.id(),
                    payload_len: entry.payload_len(),
                };
                Record {
                    db,
                    key: &object.key,
                    change,
                }
                .encode(file.buffer());
                file.buffer()
                    .extend_from_slice(entry.segment.payload(entry.locator)?);
                file.end_item()?;
                slot += 1;
            }
            moves.entry(shelf).or_default().push(Move {
                ordinals,
                pack: id,
                slots: first_slot..slot,
            });
        }
    }
    let (segment, _) = Segment::seal(directory, id, file.finish()?)?;
    // The checkpoint that names the pack must not become durable before the pack's own name.
    directory.sync()?;
    Ok(Pack { segment, moves })
}
