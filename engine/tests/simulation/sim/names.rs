//! The directory tree: as it is seen, as it is on the disk, and the changes between the two.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Dir(u64),
    File(u64),
}

/// A name in the directory of that number.
pub type Slot = (u64, String);
/// Takes effect as a whole or not at all.
type Change = Vec<(Slot, Option<Node>)>;

pub const ROOT: &str = "/data";

#[derive(Clone, Default)]
pub struct Names {
    seen: BTreeMap<Slot, Node>,
    durable: BTreeMap<Slot, Node>,
    unsynced: Vec<Change>,
}

impl Names {
    pub fn slot(&self, path: &Path) -> io::Result<Slot> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
        Ok((self.dir(parent)?, name.to_string_lossy().into()))
    }

    pub fn find(&self, path: &Path) -> io::Result<Node> {
        if path == Path::new(ROOT) {
            return Ok(Node::Dir(0));
        }
        Ok(*self.seen.get(&self.slot(path)?).ok_or(ErrorKind::NotFound)?)
    }

    pub fn dir(&self, path: &Path) -> io::Result<u64> {
        match self.find(path)? {
            Node::Dir(dir) => Ok(dir),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn entries(&self, dir: u64) -> impl Iterator<Item = (&String, Node)> {
        self.seen.range((dir, String::new())..(dir + 1, String::new())).map(|(slot, node)| (&slot.1, *node))
    }

    /// Everything from `path` down, each directory after its contents.
    pub fn walk(&self, path: &Path, node: Node) -> Vec<(PathBuf, Node)> {
        let mut found = Vec::new();
        if let Node::Dir(dir) = node {
            found.extend(self.entries(dir).flat_map(|(name, node)| self.walk(&path.join(name), node)));
        }
        found.push((path.into(), node));
        found
    }

    pub fn change(&mut self, change: Change) {
        apply(&mut self.seen, &change);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self, dir: u64) {
        self.make_durable(|change| change.iter().any(|(slot, _)| slot.0 == dir));
    }

    pub fn cut_power(&mut self, mut survives: impl FnMut() -> bool) {
        self.make_durable(|_| survives());
        self.unsynced.clear();
        self.seen.clone_from(&self.durable);
    }

    /// A chosen change takes with it the earlier changes to the same names.
    fn make_durable(&mut self, mut is_chosen: impl FnMut(&Change) -> bool) {
        let (mut slots, mut chosen) = (BTreeSet::new(), Vec::new());
        for change in std::mem::take(&mut self.unsynced).into_iter().rev() {
            if is_chosen(&change) || change.iter().any(|(slot, _)| slots.contains(slot)) {
                slots.extend(change.iter().map(|(slot, _)| slot.clone()));
                chosen.push(change);
            } else {
                self.unsynced.push(change);
            }
        }
        self.unsynced.reverse();
        chosen.iter().rev().for_each(|change| apply(&mut self.durable, change));
    }
}

fn apply(names: &mut BTreeMap<Slot, Node>, change: &Change) {
    for (slot, node) in change {
        match node {
            Some(node) => names.insert(slot.clone(), *node),
            None => names.remove(slot),
        };
    }
}
