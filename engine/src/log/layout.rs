//! Where everything lies in a data directory. docs/engine.md describes the formats.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::io::Disk;
use crate::model::{Offset, PartitionId, TopicId};

#[derive(Debug, Clone)]
pub struct Layout {
    root: Arc<Path>,
}

impl Layout {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn format(&self) -> PathBuf {
        self.root.join("format")
    }

    /// What the latest start-up found and decided.
    pub fn start(&self) -> PathBuf {
        self.root.join("start")
    }

    pub fn journals(&self) -> PathBuf {
        self.root.join("journals")
    }

    pub fn journal(&self, core: usize) -> PathBuf {
        self.journals().join(format!("{core}.journal"))
    }

    pub fn checkpoint(&self, core: usize) -> PathBuf {
        self.journals().join(format!("{core}.checkpoint"))
    }

    pub fn topics(&self) -> PathBuf {
        self.root.join("topics")
    }

    /// Topics that are half made or already deleted. Start-up empties it.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    pub fn scratch_topic(&self, topic: TopicId) -> PathBuf {
        self.scratch().join(format!("{:x}", topic.0))
    }

    pub fn topic(&self, name: &str) -> PathBuf {
        self.topics().join(name)
    }
}

pub fn topic_file(topic_dir: &Path) -> PathBuf {
    topic_dir.join("topic")
}

/// One partition's directory. Its files are named by their segment's first offset.
#[derive(Debug, Clone)]
pub struct PartitionDir(Arc<Path>);

impl PartitionDir {
    /// The id in the name keeps a late job of a deleted topic out of a new one of the same name.
    pub fn new(topic_dir: &Path, id: PartitionId) -> Self {
        Self(topic_dir.join(format!("{:x}-{}", id.topic.0, id.index)).into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn log(&self, base: Offset) -> PathBuf {
        self.0.join(format!("{base:020}.log"))
    }

    pub fn index(&self, base: Offset) -> PathBuf {
        self.0.join(format!("{base:020}.index"))
    }

    pub fn history(&self, base: Offset) -> PathBuf {
        self.0.join(format!("{base:020}.history"))
    }

    /// The first offset of each segment, ascending.
    pub fn segments(&self, disk: &dyn Disk) -> io::Result<Vec<Offset>> {
        Ok(self
            .files(disk)?
            .into_iter()
            .filter(|(base, path)| *path == self.log(*base))
            .map(|f| f.0)
            .collect())
    }

    /// Each file of ours with its segment's first offset, ascending.
    pub fn files(&self, disk: &dyn Disk) -> io::Result<Vec<(Offset, PathBuf)>> {
        let ours = |name: String| {
            let base = name.split_once('.')?.0.parse().ok()?;
            let path = self.0.join(name);
            [self.log(base), self.index(base), self.history(base)].contains(&path).then_some((base, path))
        };
        let mut files: Vec<_> = disk.list(&self.0)?.into_iter().filter_map(ours).collect();
        files.sort();
        Ok(files)
    }
}
