//! The real commands, engine, log and maintenance on a simulated disk, against a model.
//!
//! A seed decides all that happens in several lives of the broker, each ended by a kill, a power
//! cut or a failed write or sync. What the next life finds must be exactly a state that the model
//! passed through between two units, and none earlier than a client was told of. So nothing
//! acknowledged is lost, no transaction or script is split, nothing deleted returns and no ID is used twice.
//!
//! `SIMULATION_SEEDS=500..100000` chooses other seeds.

mod corners;
mod disk;
mod jobs;
mod model;
mod process;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use millrace::engine::{self, Maintenance};
use millrace::log::Error;

use disk::{Fault, SimulatedDisk, Step, SyncSite};
use model::Model;
use process::{Interleaved, Process};

const SEGMENT_BYTES: u64 = 4 << 10;
const LARGE_DISK_BYTES: u64 = 1 << 30;
const LIVES: usize = 8;

#[test]
fn nothing_acknowledged_is_lost_in_any_crash() {
    let mut totals = Totals::default();
    for seed in seeds() {
        let mut world = World::new(seed, None);
        let outcome = catch_unwind(AssertUnwindSafe(|| world.run(&mut totals)));
        assert!(
            outcome.is_ok(),
            "with SIMULATION_SEEDS={seed}..{}",
            seed + 1
        );
    }
    println!("{totals:?}");
}

#[test]
fn leaving_out_any_one_sync_loses_data() {
    let (mut sites, mut totals) = (BTreeSet::new(), Totals::default());
    for seed in 0..20 {
        let mut world = World::new(seed, None);
        world.run(&mut totals);
        sites.append(&mut world.disk.machine().sync_sites);
    }
    assert!(
        totals.compactions > 0 && totals.full_disks > 0,
        "{totals:?}"
    );
    assert!(sites.len() >= 12, "only these syncs ran: {sites:?}");
    for site in sites {
        let fails = |&seed: &u64| {
            let mut world = World::new(seed, Some(site));
            catch_unwind(AssertUnwindSafe(|| world.run(&mut totals))).is_err()
        };
        let seed = (0..2000).find(fails);
        assert!(seed.is_some(), "nothing needs the sync at {site}");
        println!("without the sync at {site}, seed {seed:?} fails");
    }
}

fn seeds() -> Range<u64> {
    let range = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..100".into());
    let (start, end) = range.split_once("..").expect("a range such as 0..1000");
    start.parse().unwrap()..end.parse().unwrap()
}

#[derive(Debug, Default)]
struct Totals {
    crashes: u64,
    crashes_in_recovery: u64,
    checkpoints: u64,
    compactions: u64,
    full_disks: u64,
}

struct World {
    rng: Rng,
    disk: SimulatedDisk,
    /// The states that the next start may find.
    allowed: Vec<Model>,
    /// How many of the first of them only a power cut can explain.
    unpromised: usize,
    has_lost_power: bool,
}

impl World {
    fn new(seed: u64, omitted_sync: Option<SyncSite>) -> Self {
        // The files' salts come from the thread's generator.
        fastrand::seed(seed);
        let (mut rng, disk) = (Rng::with_seed(seed), SimulatedDisk::default());
        let mut machine = disk.machine();
        machine.rng = rng.fork();
        machine.capacity = rng
            .choice([48 << 10, 96 << 10, LARGE_DISK_BYTES, LARGE_DISK_BYTES])
            .unwrap();
        machine.omitted_sync = omitted_sync;
        drop(machine);
        Self {
            rng,
            disk,
            allowed: vec![Model::default()],
            unpromised: 0,
            has_lost_power: false,
        }
    }

    fn run(&mut self, totals: &mut Totals) {
        for _ in 0..LIVES {
            // Short lives matter: they end before anything has synced what recovery relied on.
            let steps = self.rng.choice([4, 4, 20, 80]).unwrap();
            self.arm_fault(steps);
            match self.start() {
                Ok((process, maintenance)) => self.live(process, maintenance, totals),
                Err(error) => {
                    assert!(self.disk.machine().has_struck, "cannot start: {error}");
                    totals.crashes_in_recovery += 1;
                }
            }
            totals.crashes += 1;
            let cuts_power = self.rng.bool();
            self.has_lost_power |= cuts_power;
            self.disk.machine().reset(cuts_power);
        }
        self.disk.machine().foreign_bytes = 0;
        let (process, maintenance) = self.start().unwrap();
        if self.disk.machine().capacity == LARGE_DISK_BYTES {
            process.0.borrow_mut().check_timers();
        }
        self.empty_the_disk(process, maintenance);
    }

    fn arm_fault(&mut self, steps: u32) {
        let ranks = [
            (Step::Change, 3),
            (Step::FileSync, 1),
            (Step::DirectorySync, 1),
        ];
        let (at, scale) = self.rng.choice(ranks).unwrap();
        self.disk.machine().fault = Some(Fault {
            at,
            countdown: self.rng.u32(..steps * scale),
            ends_process: self.rng.u8(..3) > 0,
        });
    }

    fn start(&mut self) -> Result<(Interleaved, Maintenance), Error> {
        let (engine, maintenance) = engine::open(Arc::new(self.disk.clone()), SEGMENT_BYTES)?;
        let process = Process::new(engine, self.rng.fork());
        let allowed = &self.allowed[if self.has_lost_power {
            0
        } else {
            self.unpromised
        }..];
        let found = &process.history.states[0];
        assert!(
            allowed.contains(found),
            "found {found:?}\nwhere clients had been told of {:?}",
            allowed[0]
        );
        Ok((Interleaved(RefCell::new(process)), maintenance))
    }

    /// Works until a fault ends the process.
    fn live(&mut self, owner: Interleaved, mut maintenance: Maintenance, totals: &mut Totals) {
        if self.rng.u8(..) == 0 {
            owner.0.borrow_mut().add_backlog();
        }
        let mut was_full = false;
        for _ in 0..40 {
            let mut process = owner.0.borrow_mut();
            (0..self.rng.u32(..30)).for_each(|_| process.act());
            was_full |= process.broker.engine.space().is_full;
            if process.failure.is_some() {
                break;
            }
            drop(process);
            self.let_others_use_the_disk();
            if let Err(error) = maintenance.step(&owner) {
                owner.0.borrow_mut().failure.get_or_insert(error);
                break;
            }
        }
        let process = owner.0.into_inner();
        if let Some(error) = &process.failure {
            // Another program can take more at once than the reserve makes up for.
            let machine = self.disk.machine();
            let is_robbed = error.is_out_of_space() && machine.foreign_bytes > 0;
            assert!(machine.has_struck || is_robbed, "stopped: {error}");
        }
        let progress = &process.broker.engine.progress;
        totals.checkpoints += progress.checkpoints;
        totals.compactions += progress.compactions;
        totals.full_disks += u64::from(was_full);
        let mut history = process.history;
        self.allowed = history.states.split_off(history.promised);
        self.unpromised = history.acknowledged - history.promised;
        self.has_lost_power = false;
    }

    fn let_others_use_the_disk(&mut self) {
        let mut machine = self.disk.machine();
        match self.rng.u8(..100) {
            0 => machine.foreign_bytes += machine.free_bytes(),
            1..12 => machine.foreign_bytes = 0,
            _ => {}
        }
    }

    /// However full the disk was left, deleting must work and lead to room for more.
    fn empty_the_disk(&mut self, owner: Interleaved, mut maintenance: Maintenance) {
        owner.0.borrow_mut().is_quiet = true;
        maintenance.step(&owner).unwrap();
        assert_eq!(owner.0.borrow_mut().ask("FLUSHALL"), "+OK");
        let has_room = (0..20).any(|_| {
            // In place of the two seconds that maintenance would wait for.
            owner.0.borrow_mut().broker.engine.request_checkpoint();
            maintenance.step(&owner).unwrap();
            let mut process = owner.0.borrow_mut();
            (0..3).for_each(|_| process.act());
            !process.ask("XADD a * f v").is_error()
        });
        assert!(has_room, "space never came back");
    }
}
