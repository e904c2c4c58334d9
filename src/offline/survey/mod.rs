//! Reads a whole data directory and works out what can be saved.
//!
//! First the checkpoint and the log say which entries are live. Then the segments say where they
//! are. A live entry that is in no intact frame is lost.

mod files;

use std::collections::{BTreeMap, BTreeSet};

use indicatif::ProgressBar;

use super::checkpoint::Remains;
use super::findings::{Finding, Key, Loss};
use super::replay::Replay;
use super::scan::Scan;
use super::shelving::Shelving;
use crate::log::{Directory, Error, FileName, Locator, ReplayStart, Segment, SegmentId, stop};
use crate::state::EntryId;
use crate::state::stream::Shelf;
use files::{Role, open_segment, read_checkpoint};

pub struct Survey {
    pub findings: Vec<Finding>,
    pub losses: Vec<Loss>,
    pub(super) replay: Replay,
    pub(super) sources: BTreeMap<SegmentId, Source>,
    pub(super) shelves: BTreeMap<Shelf, Shelving>,
    /// The tokens of the scheduled messages that were found.
    pub(super) tokens: BTreeMap<Shelf, BTreeSet<EntryId>>,
    /// Past every segment and frame that there has been.
    pub(super) next: ReplayStart,
    /// The number that the next frame of the tail must have, unless some were just lost.
    expected_sequence: Option<u64>,
    /// See [`stop::read`].
    stopped: u64,
    suspects: BTreeMap<Key, Option<(EntryId, EntryId)>>,
}

/// A segment that has been read.
#[derive(Clone, Copy)]
pub(super) struct Source {
    /// Where its last usable frame ends.
    pub len: usize,
    /// Whether it is ended and undamaged, and so can be used as it is.
    pub is_whole: bool,
    pub is_indexed: bool,
}

/// `bar` counts steps, two for each segment.
pub fn survey(directory: &Directory, bar: &ProgressBar) -> Result<Survey, Error> {
    let mut findings = Vec::new();
    let remains = read_checkpoint(directory, &mut findings)?;
    let is_replayed = !remains.is_whole();
    let Remains { manifest, objects } = remains;
    let present: Vec<_> = directory
        .list()?
        .into_iter()
        .filter_map(|name| match name {
            FileName::Segment(id) => Some(id),
            _ => None,
        })
        .collect();
    let (logs, packs) = present.split_at(present.partition_point(|id| !id.is_pack()));
    let start = manifest.as_ref().map(|manifest| manifest.start);
    let mut survey = Survey {
        findings,
        losses: Vec::new(),
        replay: Replay::new(manifest.as_ref().map_or(Shelf(0), |m| m.next_shelf)),
        sources: BTreeMap::new(),
        shelves: BTreeMap::new(),
        tokens: BTreeMap::new(),
        next: start.unwrap_or(ReplayStart::ORIGIN),
        expected_sequence: start.map(|start| start.sequence),
        stopped: stop::read(directory)?,
        suspects: BTreeMap::new(),
    };
    survey.next.sequence = survey.next.sequence.max(survey.stopped.saturating_add(1));
    survey.note_unreadable(directory, FileName::Stopped)?;
    let open = open_segment(directory, logs)?.max(survey.next.segment);
    survey.next.segment = open.max(logs.last().copied().unwrap_or(open)).next();
    bar.set_length(2 * present.len() as u64);

    let covered = Role::Covered { is_replayed };
    let mut read = |survey: &mut Survey, id, role| {
        bar.inc(1);
        survey.read_segment(directory, id, role)
    };
    if let Some(manifest) = &manifest {
        for &(id, _) in &manifest.segments {
            read(&mut survey, id, covered)?;
        }
        let lost_keys = manifest.key_count.saturating_sub(objects.len() as u64);
        survey
            .losses
            .extend(is_replayed.then_some(Loss::Checkpoint(Some(lost_keys))));
        objects
            .into_iter()
            .for_each(|(db, object)| survey.replay.restore(db, object));
        survey.read_tail(manifest.start.segment, open, &mut read)?;
    } else {
        survey.losses.push(Loss::Checkpoint(None));
        for &id in logs.iter().filter(|&&id| id < open) {
            read(&mut survey, id, covered)?;
        }
        survey.read_tail(open, open, &mut read)?;
        for &id in packs {
            read(&mut survey, id, covered)?;
        }
    }

    for id in survey.sources.keys().copied().collect::<Vec<_>>() {
        bar.inc(1);
        let is_sealed = start.is_some_and(|start| id.is_pack() || id < start.segment);
        survey.shelve(directory, id, is_sealed)?;
    }
    survey.drop_overlaps(directory)?;
    survey.count_losses(is_replayed);
    Ok(survey)
}

impl Survey {
    pub fn is_damaged(&self) -> bool {
        self.findings.iter().any(Finding::is_damage)
    }

    /// How many keys and stream entries are intact.
    pub fn totals(&self) -> (u64, u64) {
        let (mut keys, mut entries) = (0, 0);
        for (_, object) in self.replay.state.snapshot().objects() {
            keys += 1;
            if let Some(stream) = object.value.as_stream() {
                let shelving = self.shelves.get(&stream.entries.shelf());
                let holes = shelving.map(|shelving| shelving.holes(&stream.entries));
                let lost = holes.iter().flatten().map(|hole| hole.count).sum::<u64>();
                entries += stream.entries.len() - lost;
            }
        }
        (keys, entries)
    }

    fn locators(
        &self,
        directory: &Directory,
        id: SegmentId,
    ) -> Result<BTreeMap<Shelf, Vec<Locator>>, Error> {
        let scan = Scan::open(directory, FileName::Segment(id))?;
        let found = scan.zip(self.sources.get(&id));
        Ok(found
            .map(|(scan, source)| scan.locators(source.len))
            .unwrap_or_default())
    }

    /// For a file that holds no data, but that the broker maps. True if it is sound or missing.
    fn note_unreadable(&mut self, directory: &Directory, name: FileName) -> Result<bool, Error> {
        let map = match directory.open(name) {
            Err(Error::Missing(_)) => return Ok(true),
            opened => opened?.map_all()?,
        };
        self.findings.extend(Finding::unreadable(name, &map));
        Ok(map.unreadable().is_empty())
    }

    fn shelve(
        &mut self,
        directory: &Directory,
        id: SegmentId,
        is_sealed: bool,
    ) -> Result<(), Error> {
        let shelves = self.locators(directory, id)?;
        let is_readable = !is_sealed || self.note_unreadable(directory, FileName::Index(id))?;
        if let Some(source) = self
            .sources
            .get_mut(&id)
            .filter(|source| is_sealed && source.is_whole && is_readable)
        {
            source.is_indexed = is_index_sound(directory, id, source.len, &shelves);
            if !source.is_indexed {
                self.findings.push(Finding::StaleIndex(FileName::Index(id)));
            }
        }
        let mut slot = 0;
        for (shelf, locators) in shelves {
            if let Some(entries) = self.replay.entries(shelf) {
                self.shelves
                    .entry(shelf)
                    .or_default()
                    .place(entries, id, slot, &locators);
                if shelf == shelf.of_schedule() {
                    let live = locators
                        .iter()
                        .filter(|found| entries.is_live(found.ordinal()));
                    self.tokens
                        .entry(shelf)
                        .or_default()
                        .extend(live.map(EntryId::of));
                }
            }
            slot += locators.len() as u32;
        }
        Ok(())
    }

    fn drop_overlaps(&mut self, directory: &Directory) -> Result<(), Error> {
        let mut shelves = std::mem::take(&mut self.shelves);
        for (&shelf, shelving) in &mut shelves {
            while let Some(((piece, ceiling), entries)) =
                shelving.take_overlap().zip(self.replay.entries(shelf))
            {
                let all = self
                    .locators(directory, piece.segment)?
                    .into_values()
                    .flatten();
                let stored = all.skip(piece.slots.start as usize).take(piece.slots.len());
                let below: Vec<_> = stored
                    .take_while(|found| EntryId::of(found) < ceiling)
                    .collect();
                shelving.place(entries, piece.segment, piece.slots.start, &below);
            }
        }
        self.shelves = shelves;
        Ok(())
    }

    /// With keys rebuilt from the log, most entries that are nowhere were trimmed long ago. They
    /// are then reported only if some segment is damaged too.
    fn count_losses(&mut self, is_rebuilt: bool) {
        let names_holes = !is_rebuilt || self.findings.iter().any(Finding::is_damage_to_segment);
        let mut has_holes = false;
        for (db, object) in self.replay.state.snapshot().objects() {
            let key = Key {
                db,
                name: object.key.clone(),
            };
            for entries in object.value.shelves() {
                let shelf = entries.shelf();
                let holes = self.shelves.entry(shelf).or_default().holes(entries);
                for hole in holes.into_iter().filter(|_| names_holes) {
                    let are_scheduled = shelf == shelf.of_schedule();
                    self.losses.push(Loss::Entries {
                        key: key.clone(),
                        hole,
                        are_scheduled,
                    });
                    has_holes = true;
                }
            }
            if let Some(ids) = self.suspects.remove(&key) {
                self.losses.push(Loss::Suspected { key, ids });
            }
        }
        for &shelf in &self.replay.displaced {
            let key = self.replay.holder(shelf).map(|(db, object)| Key {
                db,
                name: object.key.clone(),
            });
            self.losses.extend(key.map(Loss::Displaced));
        }
        if has_holes && !self.is_damaged() {
            self.findings.push(Finding::Inconsistent);
        }
    }
}

/// Whether the broker could read every entry of a whole segment through its index as it is.
fn is_index_sound(
    directory: &Directory,
    id: SegmentId,
    len: usize,
    shelves: &BTreeMap<Shelf, Vec<Locator>>,
) -> bool {
    Segment::open_sealed(directory, id, len).is_ok_and(|segment| {
        let count = shelves.values().map(Vec::len).sum();
        segment.locators(0..count).is_ok()
            && shelves
                .values()
                .flatten()
                .all(|locator| segment.payload(locator).is_ok())
            && !segment.is_known_damaged()
    })
}
