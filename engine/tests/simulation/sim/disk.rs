//! The simulated file system, and the faults that a test can give it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ackbench_engine::io::{BLOCK_BYTES, Disk, File, FileRef, Open, failed};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rustix::io::Errno;

use super::names::{Names, Node, ROOT};
use super::platter::Contents;

/// What a power cut takes of all that is not synced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Everything,
    Random,
}

#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

#[derive(Clone)]
struct State {
    rng: SmallRng,
    names: Names,
    files: BTreeMap<u64, Inode>,
    last_number: u64,
    capacity_blocks: Option<usize>,
    /// The machine dies in the change that finds this at zero.
    changes_left: Option<u64>,
    dead: bool,
    /// The next sync of a file whose path ends so fails.
    failing_sync: Option<String>,
}

#[derive(Clone, Default)]
struct Inode {
    contents: Contents,
    handles: usize,
    removed: bool,
}

impl State {
    fn survive_change(&mut self) -> io::Result<()> {
        self.dead |= self.changes_left == Some(0);
        self.changes_left = self.changes_left.map(|left| left.saturating_sub(1));
        if self.dead { Err(io::Error::other("the simulated machine has died")) } else { Ok(()) }
    }

    fn fails_sync(&mut self, path: &Path) -> bool {
        self.failing_sync.take_if(|end| path.to_string_lossy().ends_with(&**end)).is_some()
    }

    fn used_blocks(&self) -> usize {
        let held = self.files.values().filter(|inode| !inode.removed || inode.handles > 0);
        held.map(|inode| inode.contents.cached().len().div_ceil(BLOCK_BYTES)).sum()
    }

    fn free_blocks(&self) -> Option<usize> {
        Some(self.capacity_blocks?.saturating_sub(self.used_blocks()))
    }

    fn contents(&mut self, file: u64) -> &mut Contents {
        &mut self.files.get_mut(&file).unwrap().contents
    }

    fn file_at(&self, path: &Path) -> io::Result<u64> {
        match self.names.find(path)? {
            Node::File(file) => Ok(file),
            Node::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn create_if_missing(&mut self, path: &Path, kind: fn(u64) -> Node) -> io::Result<()> {
        if self.names.find(path).is_ok() {
            return Ok(());
        }
        self.survive_change()?;
        if self.free_blocks() == Some(0) {
            return Err(Errno::NOSPC.into());
        }
        self.last_number += 1;
        let node = kind(self.last_number);
        self.names.change(vec![(self.names.slot(path)?, Some(node))]);
        if let Node::File(file) = node {
            self.files.insert(file, Inode::default());
        }
        Ok(())
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.survive_change()?;
        if let Node::File(file) = self.names.find(path)? {
            self.files.get_mut(&file).unwrap().removed = true;
        }
        self.names.change(vec![(self.names.slot(path)?, None)]);
        Ok(())
    }

    fn write(&mut self, file: u64, bytes: &[u8], position: usize) -> io::Result<()> {
        let was_dead = self.dead;
        let mut result = self.survive_change();
        let mut count = match result {
            Ok(()) => bytes.len(),
            Err(_) if was_dead => 0,
            Err(_) => self.rng.random_range(0..=bytes.len()),
        };
        if let Some(free_blocks) = self.free_blocks() {
            let blocks = self.contents(file).cached().len().div_ceil(BLOCK_BYTES) + free_blocks;
            let room_bytes = (blocks * BLOCK_BYTES).saturating_sub(position);
            if room_bytes < count {
                (count, result) = (room_bytes, Err(Errno::NOSPC.into()));
            }
        }
        self.contents(file).write(&bytes[..count], position);
        result
    }

    fn all_files(&self) -> impl Iterator<Item = (PathBuf, u64)> + use<> {
        self.names.walk(Path::new(ROOT), Node::Dir(0)).into_iter().filter_map(|(path, node)| match node {
            Node::File(file) => Some((path, file)),
            Node::Dir(_) => None,
        })
    }
}

/// The test's side.
impl SimDisk {
    pub fn new(seed: u64) -> Self {
        Self::of(State {
            rng: SmallRng::seed_from_u64(seed),
            names: Names::default(),
            files: BTreeMap::new(),
            last_number: 0,
            capacity_blocks: None,
            changes_left: None,
            dead: false,
            failing_sync: None,
        })
    }

    fn of(state: State) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A copy, unsynced data included, that goes its own way from here.
    pub fn fork(&self, seed: u64) -> Self {
        Self::of(State { rng: SmallRng::seed_from_u64(seed), ..self.state().clone() })
    }

    /// Lets so many more changes happen. The next is cut short, and the machine is dead.
    pub fn die_after(&self, changes: u64) {
        self.state().changes_left = Some(changes);
    }

    pub fn is_dead(&self) -> bool {
        self.state().dead
    }

    pub fn revive(&self) {
        let mut state = self.state();
        (state.dead, state.changes_left) = (false, None);
    }

    /// No file may be open.
    pub fn cut_power(&self, loss: Loss) {
        let state = &mut *self.state();
        state.names.cut_power(|| loss == Loss::Random && state.rng.random());
        let mut before = std::mem::take(&mut state.files);
        for (_, file) in state.all_files() {
            let mut contents = before.remove(&file).unwrap().contents;
            contents.cut_power(loss, &mut state.rng);
            state.files.insert(file, Inode { contents, ..Inode::default() });
        }
    }

    pub fn fail_next_sync(&self, path_end: &str) {
        self.state().failing_sync = Some(path_end.into());
    }

    /// Whether the sync that was to fail is still to come. It then no longer fails.
    pub fn cancel_failing_sync(&self) -> bool {
        self.state().failing_sync.take().is_some()
    }

    /// Shrinks the disk to what is used and this much more.
    pub fn leave_free(&self, bytes: usize) {
        let mut state = self.state();
        state.capacity_blocks = Some(state.used_blocks() + bytes / BLOCK_BYTES);
    }

    pub fn make_room(&self) {
        self.state().capacity_blocks = None;
    }

    pub fn used_bytes(&self) -> usize {
        self.state().used_blocks() * BLOCK_BYTES
    }

    /// The files whose paths end so, in order.
    pub fn paths(&self, path_end: &str) -> Vec<String> {
        let paths = self.state().all_files().map(|(path, _)| path.display().to_string());
        paths.filter(|path| path.ends_with(path_end)).collect()
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        let mut state = self.state();
        let file = state.file_at(Path::new(path)).unwrap();
        state.contents(file).cached().to_vec()
    }

    /// Changes a file behind the engine's back, on the disk and in the page cache alike.
    pub fn tamper(&self, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(path);
        change(&mut bytes);
        let mut state = self.state();
        let file = state.file_at(Path::new(path)).unwrap();
        *state.contents(file) = Contents::synced(bytes);
    }

    pub fn restore(&self, path: &str, bytes: Vec<u8>) {
        self.open(Path::new(path), Open::Create).unwrap();
        self.tamper(path, |old| *old = bytes);
    }

    pub fn remove(&self, path: &str) {
        self.remove_file(Path::new(path)).unwrap();
        self.sync_dir(Path::new(path).parent().unwrap()).unwrap();
    }

    fn attempt<T>(
        &self,
        action: &'static str,
        path: &Path,
        work: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        work(&mut self.state()).map_err(failed(action, path))
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<FileRef> {
        self.attempt("open", path, |state| {
            if how == Open::Create {
                state.create_if_missing(path, Node::File)?;
            }
            let number = state.file_at(path)?;
            state.files.get_mut(&number).unwrap().handles += 1;
            Ok(Arc::new(SimFile { disk: self.clone(), number, path: path.into() }) as FileRef)
        })
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.attempt("create", path, |state| state.create_if_missing(path, Node::Dir))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.attempt("list", path, |state| {
            let mut names: Vec<_> =
                state.names.entries(state.names.dir(path)?).map(|e| e.0.clone()).collect();
            names.shuffle(&mut state.rng);
            Ok(names)
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.attempt("rename", from, |state| {
            state.survive_change()?;
            let names = &mut state.names;
            if names.dir(to).is_ok_and(|dir| names.entries(dir).next().is_some()) {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            names.change(vec![(names.slot(from)?, None), (names.slot(to)?, Some(names.find(from)?))]);
            Ok(())
        })
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.attempt("remove", path, |state| state.file_at(path).and_then(|_| state.remove(path)))
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        self.attempt("remove", path, |state| {
            state
                .names
                .walk(path, state.names.find(path)?)
                .iter()
                .try_for_each(|(path, _)| state.remove(path))
        })
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.attempt("sync", path, |state| {
            state.survive_change()?;
            if state.fails_sync(path) {
                return Err(Errno::IO.into());
            }
            state.names.dir(path).map(|dir| state.names.sync(dir))
        })
    }
}

struct SimFile {
    disk: SimDisk,
    number: u64,
    path: PathBuf,
}

impl File for SimFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().contents(self.number).cached().len() as u64)
    }

    fn set_size(&self, size_bytes: u64) -> io::Result<()> {
        self.disk.attempt("resize", &self.path, |state| {
            state.survive_change().map(|()| state.contents(self.number).set_size(size_bytes as usize))
        })
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.disk.attempt("read", &self.path, |state| {
            let range = position as usize..position as usize + buffer.len();
            buffer.copy_from_slice(
                state.contents(self.number).cached().get(range).ok_or(ErrorKind::UnexpectedEof)?,
            );
            Ok(())
        })
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.disk.attempt("write", &self.path, |state| state.write(self.number, bytes, position as usize))
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.attempt("sync", &self.path, |state| {
            state.survive_change()?;
            if state.fails_sync(&self.path) {
                state.contents(self.number).fail_sync();
                return Err(Errno::IO.into());
            }
            state.contents(self.number).sync();
            Ok(())
        })
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        self.disk.state().files.entry(self.number).and_modify(|inode| inode.handles -= 1);
    }
}

impl fmt::Debug for SimFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(out)
    }
}
