//! Background work on the data directory: preparing, sealing, compacting and deleting segments,
//! and writing checkpoints.
//!
//! All I/O happens with no lock held, and the lock is taken only for short, bounded steps. A crash
//! between any two steps is safe, because a file is deleted only after a durable checkpoint has
//! stopped naming it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;

use super::space::SpaceKeeper;
use super::{Cut, DiskSpace, Engine, checkpoint, compaction};
use crate::log::{Directory, Error, FileName, Segment, SegmentId, Segments, ShelfStart, Writable};
use crate::state::Snapshot;
use crate::state::stream::{Entries, Shelf};

const SHELVES_PER_LOCK: usize = 256;
/// Under load a checkpoint comes with the next segment anyway. Wait this long for that.
const RECLAIM_DELAY: Duration = Duration::from_secs(2);

/// Whoever holds the engine's lock.
pub trait EngineOwner {
    /// Runs `f` between units of records.
    fn with_engine<T>(&self, f: impl FnOnce(&mut Engine) -> T) -> T;
}

/// What maintenance has done and is doing.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub(super) last_request: u64,
    pub(super) started_request: u64,
    pub satisfied_request: u64,
    pub is_checkpointing: bool,
    pub is_compacting: bool,
    pub checkpoints: u64,
    pub checkpoint_bytes: u64,
    pub checkpoint_duration: Duration,
    pub checkpointed_at: Option<SystemTime>,
    pub compactions: u64,
    pub compacted_bytes: u64,
    pub reclaimed_bytes: u64,
    /// How many steps have failed, and why the last one did, until one succeeds.
    pub failures: u64,
    pub failure: Option<String>,
}

impl Progress {
    pub fn has_unsatisfied_request(&self) -> bool {
        self.satisfied_request < self.last_request
    }
}

pub struct Maintenance {
    directory: Directory,
    space: SpaceKeeper,
    unsealed: VecDeque<(SegmentId, usize)>,
    /// Recent seals, which a cut that was made before they were installed still needs.
    recent_seals: Vec<Seal>,
    /// Segments that are out of use. The last reference is dropped here, as unmapping is slow.
    retired: Vec<Arc<Segment>>,
    next_pack: SegmentId,
    freed_at_last_cut: u64,
    may_compact_more: bool,
    last_checkpoint: Instant,
}

struct Seal {
    segment: SegmentId,
    starts: HashMap<Shelf, ShelfStart>,
}

impl Seal {
    fn apply_to(&self, snapshot: &mut Snapshot) {
        snapshot.relocate(
            |shelf| self.starts.get(&shelf),
            |entries, start| entries.seal(self.segment, *start),
        );
    }
}

impl Maintenance {
    pub(super) fn new(directory: Directory, space: SpaceKeeper, segments: &Segments) -> Self {
        let last_pack = segments
            .iter()
            .map(|segment| segment.id())
            .filter(|id| id.is_pack())
            .max();
        Self {
            may_compact_more: space.space.is_full,
            directory,
            space,
            unsealed: VecDeque::new(),
            recent_seals: Vec::new(),
            retired: Vec::new(),
            next_pack: last_pack.unwrap_or(SegmentId::pack(0)).next(),
            freed_at_last_cut: 0,
            last_checkpoint: Instant::now(),
        }
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub(super) fn space(&self) -> DiskSpace {
        self.space.space
    }

    /// Does what there is to do, and never waits for more. Call it when [`Engine::has_chores`],
    /// and about once a second. Running out of space is not an error, but any other failure must
    /// end the process.
    pub fn step(&mut self, owner: &impl EngineOwner) -> Result<(), Error> {
        let outcome = self.try_step(owner);
        let failure = outcome.as_ref().err().map(Error::to_string);
        if let Err(error) = outcome {
            if !error.is_out_of_space() && !error.is_out_of_descriptors() {
                return Err(error);
            }
            self.space.is_starved |= error.is_out_of_space();
            self.directory.remove(FileName::NextCheckpoint)?;
            self.may_compact_more = true;
        }
        self.tend_space(owner)?;
        owner.with_engine(|engine| {
            let progress = &mut engine.progress;
            if failure.is_some() {
                progress.failures += 1;
                progress.started_request = progress.last_request;
                engine.waiters.wake_on_progress();
            }
            (progress.is_checkpointing, progress.is_compacting) = (false, false);
            progress.failure = failure;
        });
        Ok(())
    }

    fn try_step(&mut self, owner: &impl EngineOwner) -> Result<(), Error> {
        drop(owner.with_engine(|engine| engine.state.take_trash()));
        self.retired
            .retain(|segment| Arc::strong_count(segment) > 1);
        let chores = owner.with_engine(|engine| {
            if engine.cut.is_none() && self.wants_cut(engine) {
                engine.force_cut();
            }
            // Ended segments can be read back only once their last batch is written.
            let chores = engine
                .has_committed_roll()
                .then(|| (std::mem::take(&mut engine.ended), engine.cut.take()));
            engine.progress.is_checkpointing = matches!(chores, Some((_, Some(_))));
            chores
        });
        let Some((ended, mut cut)) = chores else {
            return Ok(());
        };
        self.unsealed.extend(ended);
        for seal in std::mem::take(&mut self.recent_seals) {
            cut.iter_mut()
                .for_each(|cut| seal.apply_to(&mut cut.snapshot));
        }
        let lacks_spare = owner.with_engine(|engine| engine.log.spare_room().is_none());
        if !lacks_spare && cut.is_none() && self.unsealed.is_empty() {
            return Ok(());
        }
        self.tend_space(owner)?;
        self.space.release_if_full()?;
        match self.prepare_spare(owner) {
            // What follows is what makes room for it.
            Err(error) if error.is_out_of_space() => {}
            outcome => outcome?,
        }
        while let Some(&(id, len)) = self.unsealed.front() {
            let seal = self.seal(owner, id, len)?;
            cut.iter_mut()
                .for_each(|cut| seal.apply_to(&mut cut.snapshot));
            self.recent_seals.push(seal);
            self.unsealed.pop_front();
        }
        if let Some(cut) = cut {
            self.checkpoint(owner, cut)?;
            self.space.is_starved = false;
        }
        self.prepare_spare(owner)
    }

    fn tend_space(&mut self, owner: &impl EngineOwner) -> Result<(), Error> {
        let was_full = self.space.space.is_full;
        self.space
            .tend(owner.with_engine(|engine| engine.progress.checkpoint_bytes))?;
        // Copying that was not worth it before may be now.
        self.may_compact_more |= self.space.space.is_full && !was_full;
        owner.with_engine(|engine| engine.space = self.space.space);
        Ok(())
    }

    fn wants_cut(&self, engine: &Engine) -> bool {
        let freed = engine.state.freed_disk_bytes() - self.freed_at_last_cut;
        let is_worth_it =
            freed >= self.space.segment_bytes() || (freed > 0 && self.space.space.is_full);
        let delay = RECLAIM_DELAY.max(engine.progress.checkpoint_duration * 4);
        engine.progress.has_unsatisfied_request()
            || self.may_compact_more
            || (is_worth_it && self.last_checkpoint.elapsed() >= delay)
    }

    fn prepare_spare(&mut self, owner: &impl EngineOwner) -> Result<(), Error> {
        let wanted = owner.with_engine(|engine| {
            engine
                .log
                .spare_room()
                .is_none()
                .then(|| engine.log.segment().next())
        });
        if let Some(id) = wanted {
            match Writable::create(&self.directory, id, self.space.spare_bytes()) {
                Ok(spare) => owner.with_engine(|engine| {
                    engine.log.set_spare(spare);
                    // Moves on from a segment that has overrun, which counts against the next command.
                    engine.end_unit();
                }),
                Err(error) => return self.remove_files(id).and(Err(error)),
            }
        }
        Ok(())
    }

    fn seal(&mut self, owner: &impl EngineOwner, id: SegmentId, len: usize) -> Result<Seal, Error> {
        let (segment, starts) = Segment::seal(&self.directory, id, len)?;
        let starts: HashMap<_, _> = starts
            .into_iter()
            .map(|start| (Shelf(start.shelf), start))
            .collect();
        self.install(owner, segment, &starts, |entries, start| {
            entries.seal(id, *start)
        });
        Ok(Seal {
            segment: id,
            starts,
        })
    }

    /// Puts a sealed segment to use, and points the shelves in `plan` at it.
    fn install<P>(
        &mut self,
        owner: &impl EngineOwner,
        segment: Arc<Segment>,
        plan: &HashMap<Shelf, P>,
        apply: impl Fn(&mut Entries, &P),
    ) {
        self.retired
            .extend(owner.with_engine(|engine| engine.segments.insert(segment)));
        let mut plan = plan.iter().peekable();
        while plan.peek().is_some() {
            owner.with_engine(|engine| {
                for (&shelf, step) in plan.by_ref().take(SHELVES_PER_LOCK) {
                    engine.state.relocate(shelf, |entries| apply(entries, step));
                }
            });
        }
    }

    fn checkpoint(&mut self, owner: &impl EngineOwner, mut cut: Cut) -> Result<(), Error> {
        let mut segments = owner.with_engine(|engine| engine.segments.clone());
        let mut usage = compaction::usage(&cut.snapshot);
        let chosen = compaction::choose(
            &usage,
            &segments,
            self.space.segment_bytes(),
            self.space.space,
        );
        self.may_compact_more = !chosen.is_empty();
        if !chosen.is_empty() {
            owner.with_engine(|engine| engine.progress.is_compacting = true);
            let id = self.next_pack;
            match compaction::write_pack(&self.directory, id, &cut.snapshot, &segments, &chosen) {
                Ok(pack) => {
                    self.next_pack = id.next();
                    cut.snapshot.relocate(
                        |shelf| pack.moves.get(&shelf),
                        |entries, moves| entries.repack(moves),
                    );
                    segments.insert(pack.segment.clone());
                    let pack_bytes = disk_bytes(&pack.segment);
                    self.install(owner, pack.segment, &pack.moves, |entries, moves| {
                        entries.repack(moves)
                    });
                    // A cut made meanwhile knows nothing of the pack, and points into segments
                    // that are about to go. This checkpoint ends by asking for a fresh one.
                    let stale_cut = owner.with_engine(|engine| {
                        engine.progress.compactions += 1;
                        engine.progress.compacted_bytes += pack_bytes;
                        engine.cut.take()
                    });
                    drop(stale_cut);
                    usage = compaction::usage(&cut.snapshot);
                }
                // Damage stays where it is, for `millrace repair`. Deleting dead segments goes on.
                Err(error) if error.is_out_of_space() || matches!(error, Error::Damaged(_)) => {
                    self.remove_files(id)?;
                    self.may_compact_more = false;
                }
                Err(error) => return Err(error),
            }
        }

        let began = Instant::now();
        let sealed = segments
            .iter()
            .filter_map(|segment| Some((segment.id(), segment.sealed_lens()?.0)));
        let covered = sealed.filter(|&(id, _)| id.is_pack() || id < cut.start.segment);
        let (kept, dead): (Vec<_>, Vec<_>) = covered.partition(|(id, _)| usage.contains_key(id));
        let len = checkpoint::write(&self.directory, &cut.snapshot, cut.start, kept)?;
        let duration = began.elapsed();
        drop((cut.snapshot, segments));

        // Unlink only now: the previous checkpoint still points into these segments.
        let mut reclaimed_bytes = 0;
        for (id, _) in dead {
            let segment = owner.with_engine(|engine| engine.segments.remove(id));
            reclaimed_bytes += segment.as_deref().map_or(0, disk_bytes);
            self.retired.extend(segment);
            self.remove_files(id)?;
        }
        self.retired
            .retain(|segment| Arc::strong_count(segment) > 1);
        (self.freed_at_last_cut, self.last_checkpoint) = (cut.freed_disk_bytes, Instant::now());
        owner.with_engine(|engine| {
            let progress = &mut engine.progress;
            progress.satisfied_request = cut.request;
            progress.checkpoints += 1;
            progress.checkpoint_bytes = len as u64;
            progress.checkpoint_duration = duration;
            progress.checkpointed_at = Some(SystemTime::now());
            progress.reclaimed_bytes += reclaimed_bytes;
            engine.waiters.wake_on_progress();
            if self.may_compact_more {
                engine.request_checkpoint();
            }
        });
        Ok(())
    }

    fn remove_files(&self, id: SegmentId) -> Result<(), Error> {
        self.directory.remove(FileName::Segment(id))?;
        self.directory.remove(FileName::Index(id))
    }
}

fn disk_bytes(segment: &Segment) -> u64 {
    segment
        .sealed_lens()
        .map_or(0, |(len, index_len)| (len + index_len) as u64)
}
