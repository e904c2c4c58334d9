//! A disk with a live image, which the process sees, and a durable one, which a power cut leaves.
//!
//! It promises no more than POSIX does. Until a sync, any sectors of any writes, any changes of
//! size and any changes to the directory may reach the durable image without the others. A failed
//! sync drops some of them for good, although the live image goes on showing them.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use fastrand::Rng;
use millrace::log::{Disk, File, Map, Space};
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{MemfdFlags, memfd_create};

const SECTOR: usize = 512;

/// The place in the source that asks for a sync.
pub type SyncSite = &'static Location<'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Step {
    Change,
    FileSync,
    DirectorySync,
}

/// Strikes at a step of this rank or higher, after letting `countdown` of them pass.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub at: Step,
    pub countdown: u32,
    /// Otherwise the step fails, and the process may go on.
    pub ends_process: bool,
}

#[derive(Default)]
pub struct Machine {
    pub rng: Rng,
    pub capacity: u64,
    /// What other programs hold.
    pub foreign_bytes: u64,
    /// Writing over allocated bytes needs room too.
    pub is_copy_on_write: bool,
    pub fault: Option<Fault>,
    /// A fault has struck, so the process has reason to stop.
    pub has_struck: bool,
    pub omitted_sync: Option<SyncSite>,
    pub sync_sites: BTreeSet<SyncSite>,
    is_process_dead: bool,
    inodes: BTreeMap<u64, Inode>,
    last_inode: u64,
    live: BTreeMap<String, u64>,
    durable: BTreeMap<String, u64>,
    unsynced: Vec<Relink>,
}

/// One atomic change to the directory: a name that goes, and a name that comes with its inode.
type Relink = (Option<String>, Option<(String, u64)>);

struct Inode {
    live: fs::File,
    len: u64,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
}

enum Edit {
    Sector(usize, Vec<u8>),
    Resize(usize),
}

impl Inode {
    fn new(durable: Vec<u8>) -> Self {
        let live = fs::File::from(memfd_create("simulated", MemfdFlags::CLOEXEC).unwrap());
        live.write_all_at(&durable, 0).unwrap();
        Self {
            live,
            len: durable.len() as u64,
            durable,
            unsynced: Vec::new(),
        }
    }

    fn flush(&mut self, mut survives: impl FnMut(&Edit) -> bool) {
        for edit in self.unsynced.drain(..).filter(|edit| survives(edit)) {
            match edit {
                Edit::Resize(len) => self.durable.resize(len, 0),
                Edit::Sector(offset, bytes) => {
                    let end = offset + bytes.len();
                    self.durable.resize(end.max(self.durable.len()), 0);
                    self.durable[offset..end].copy_from_slice(&bytes);
                }
            }
        }
    }

    fn resize(&mut self, len: u64) {
        self.live.set_len(len).unwrap();
        self.len = len;
        self.unsynced.push(Edit::Resize(len as usize));
    }

    fn write(&mut self, mut bytes: &[u8], mut offset: usize) {
        self.live.write_all_at(bytes, offset as u64).unwrap();
        while !bytes.is_empty() {
            let (sector, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
            self.unsynced.push(Edit::Sector(offset, sector.to_vec()));
            (bytes, offset) = (rest, offset + sector.len());
            self.len = self.len.max(offset as u64);
        }
    }
}

impl Machine {
    pub fn free_bytes(&self) -> u64 {
        let used: u64 = self.live.values().map(|inode| self.inodes[inode].len).sum();
        self.capacity.saturating_sub(used + self.foreign_bytes)
    }

    /// Readies the machine for a new process, after the old one has gone.
    pub fn reset(&mut self, cuts_power: bool) {
        (self.fault, self.has_struck, self.is_process_dead) = (None, false, false);
        if !cuts_power {
            return;
        }
        let share = self.rng.choice([0.0, 0.5, 0.5, 0.9]).unwrap();
        self.flush_directory(share);
        self.live = self.durable.clone();
        let mut old = std::mem::take(&mut self.inodes);
        for number in self.live.values() {
            if let Some(mut inode) = old.remove(number) {
                inode.flush(|_| self.rng.f64() < share);
                self.inodes.insert(*number, Inode::new(inode.durable));
            }
        }
    }

    fn flush_directory(&mut self, share: f64) {
        for (gone, come) in self.unsynced.drain(..) {
            if self.rng.f64() < share {
                gone.map(|name| self.durable.remove(&name));
                self.durable.extend(come);
            }
        }
    }

    fn relink(&mut self, gone: Option<&str>, come: Option<(&str, u64)>) {
        let come = come.map(|(name, inode)| (name.to_owned(), inode));
        gone.map(|name| self.live.remove(name));
        self.live.extend(come.clone());
        self.unsynced.push((gone.map(str::to_owned), come));
    }

    fn step(&mut self, step: Step) -> io::Result<()> {
        match &mut self.fault {
            _ if self.is_process_dead => {}
            Some(fault) if step >= fault.at && fault.countdown == 0 => {
                (self.has_struck, self.is_process_dead) = (true, fault.ends_process);
                self.fault = None;
            }
            Some(fault) if step >= fault.at => {
                fault.countdown -= 1;
                return Ok(());
            }
            _ => return Ok(()),
        }
        Err(io::Error::other("a simulated fault"))
    }

    fn is_omitted(&mut self, site: SyncSite) -> bool {
        self.sync_sites.insert(site);
        self.omitted_sync == Some(site)
    }

    fn inode(&mut self, number: u64) -> &mut Inode {
        self.inodes.get_mut(&number).unwrap()
    }

    fn make_room(&mut self, number: u64, len: u64) -> io::Result<()> {
        match len > self.inodes[&number].len + self.free_bytes() {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => Ok(()),
        }
    }
}

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<Machine>>);

impl SimulatedDisk {
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.lock()
    }

    fn file(&self, inode: u64) -> Box<dyn File> {
        Box::new(SimulatedFile(self.clone(), inode))
    }
}

impl Disk for SimulatedDisk {
    fn root(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.machine().live.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.remove(name)?;
        let mut machine = self.machine();
        machine.step(Step::Change)?;
        machine.last_inode += 1;
        let inode = machine.last_inode;
        machine.inodes.insert(inode, Inode::new(Vec::new()));
        machine.relink(None, Some((name, inode)));
        Ok(self.file(inode))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let inode = self.machine().live.get(name).copied();
        Ok(self.file(inode.ok_or(io::ErrorKind::NotFound)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut machine = self.machine();
        machine.step(Step::Change)?;
        let inode = machine.live[from];
        machine.relink(Some(from), Some((to, inode)));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut machine = self.machine();
        if machine.live.contains_key(name) {
            machine.step(Step::Change)?;
            machine.relink(Some(name), None);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.machine();
        machine.step(Step::DirectorySync)?;
        if !machine.is_omitted(Location::caller()) {
            machine.flush_directory(1.0);
        }
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let machine = self.machine();
        Ok(Space {
            free_bytes: machine.free_bytes(),
            total_bytes: machine.capacity,
        })
    }
}

struct SimulatedFile(SimulatedDisk, u64);

impl File for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.machine().inode(self.1).len)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut machine = self.0.machine();
        machine.make_room(self.1, offset + bytes.len() as u64)?;
        if machine.is_copy_on_write && bytes.len() as u64 > machine.free_bytes() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let was_dead = machine.is_process_dead;
        let outcome = machine.step(Step::Change);
        let len = match outcome {
            Ok(()) => bytes.len(),
            Err(_) if was_dead => 0,
            Err(_) => machine.rng.usize(..=bytes.len()),
        };
        machine.inode(self.1).write(&bytes[..len], offset as usize);
        outcome
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.0.machine().make_room(self.1, len)?;
        self.truncate(len.max(self.size()?))
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let mut machine = self.0.machine();
        machine.step(Step::Change)?;
        machine.inode(self.1).resize(len);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.0.machine();
        let outcome = machine.step(Step::FileSync);
        if !machine.is_process_dead && !machine.is_omitted(Location::caller()) {
            let mut rng = machine.rng.fork();
            machine
                .inode(self.1)
                .flush(|edit| outcome.is_ok() || matches!(edit, Edit::Resize(_)) || rng.bool());
        }
        outcome
    }

    fn map(&self, len: usize) -> io::Result<Map> {
        Map::new(&self.0.machine().inode(self.1).live, len)
    }
}
