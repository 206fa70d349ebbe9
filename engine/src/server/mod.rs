//! Starts the engine on a real host, and runs its control thread.

mod claim;
mod listen;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use core_affinity::CoreId as Cpu;
use listen::Listeners;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::admin::{Config, Metrics};
use crate::host;
use crate::io::{DirtyPages, Mailbox, Notice, Reactor, RealDisk, Ring, RingError, Tuning};
use crate::log::layout::Layout;
use crate::log::recovery;
use crate::model::CoreId;
use crate::shard::Shard;

pub struct Options {
    pub data_dir: PathBuf,
    /// The CPUs to run a core on; all that the process may use, if empty.
    pub cpus: Vec<usize>,
    pub kafka: Option<SocketAddr>,
    pub http: Option<SocketAddr>,
    pub config: Config,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Ring(#[from] RingError),
    #[error(
        "cannot run on CPUs {asked:?}: name each once, from those that this process may use: {allowed:?}"
    )]
    Cpus { asked: Vec<usize>, allowed: Vec<usize> },
    #[error("{} is in use by another engine; stop that one, or choose another data directory", .0.display())]
    Locked(PathBuf),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Says why, and what to do, if the engine cannot have its io_uring on this host.
pub fn check_io_uring() -> Result<(), StartError> {
    Ok(Ring::new().map(drop)?)
}

/// An engine whose data is recovered and whose cores are running. Clients are served during `run`.
pub struct Engine {
    listeners: Listeners,
    mailboxes: Arc<[Arc<Mailbox<Shard>>]>,
    metrics: Arc<[Arc<Metrics>]>,
    dirty_pages: DirtyPages,
    /// One message from each core, as it ends.
    endings: UnboundedReceiver<io::Result<()>>,
    _lock: fs::File,
}

impl Engine {
    /// Also confines the calling thread to the engine's CPUs, since it should go on to `run`.
    pub fn start(options: Options) -> Result<Self, StartError> {
        check_io_uring()?;
        let cpus = claim::cpus(options.cpus)?;
        let descriptors = claim::descriptors();
        let lock = claim::data_dir(&options.data_dir)?;
        let listeners = Listeners::bind(options.kafka, options.http, descriptors.connections)?;

        let layout = Layout::new(&options.data_dir);
        let recovery = recovery::Options {
            cores: cpus.len(),
            journal_bytes: options.config.journal_mib << 20,
            nonce: rand::random(),
            now_ms: host::unix_ms(),
        };
        let recovered = recovery::recover(&RealDisk, &layout, &recovery)?;
        let (topics, partitions) = (recovered.topics.len(), recovered.partitions.len());
        tracing::info!(
            "{topics} topics and {partitions} partitions in {}, on CPUs {cpus:?}",
            options.data_dir.display()
        );
        let shards = Shard::build_all(recovered, &layout, &options.config, descriptors.partitions);

        let mailboxes: Arc<[_]> = shards.iter().map(|_| Mailbox::new()).collect::<Result<_, _>>()?;
        let metrics = shards.iter().map(Shard::metrics).collect();
        let dirty_pages = DirtyPages::default();
        let (ended, endings) = unbounded_channel();
        let (started, starts) = std::sync::mpsc::channel();
        for ((core, shard), cpu) in (0..).map(CoreId).zip(shards).zip(cpus) {
            let spin = Duration::from_micros(options.config.spin_us);
            let tuning = Tuning {
                cpu,
                spin,
                spin_ns: shard.metrics().spin_ns.clone(),
                dirty_pages: dirty_pages.clone(),
            };
            let (mailboxes, started, ended) = (mailboxes.clone(), started.clone(), ended.clone());
            thread::Builder::new().name(format!("core-{}", core.0)).spawn(move || {
                match start_core(shard, core, mailboxes, tuning) {
                    Ok(reactor) => {
                        drop(started);
                        drop(ended.send(reactor.run()));
                    }
                    Err(error) => drop(started.send(error)),
                }
            })?;
        }
        drop(started);
        if let Ok(error) = starts.recv() {
            return Err(error);
        }
        Ok(Self { listeners, mailboxes, metrics, dirty_pages, endings, _lock: lock })
    }

    /// Each listener's protocol and address.
    pub fn addresses(&self) -> Vec<(&'static str, SocketAddr)> {
        self.listeners.addresses()
    }

    /// Serves until `stop` completes, then finishes the work in hand and syncs everything.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let watch_dirty_pages = async {
            loop {
                self.dirty_pages.refresh();
                tokio::time::sleep(DirtyPages::REFRESH_INTERVAL).await;
            }
        };
        tokio::select! {
            () = stop => {}
            () = watch_dirty_pages => {}
            failed = self.listeners.serve(&self.mailboxes, self.metrics) => return failed,
            Some(failed) = self.endings.recv() => return failed,
        }
        self.mailboxes.iter().for_each(|mailbox| mailbox.notify(Notice::Stop));
        for _ in 0..self.mailboxes.len() {
            self.endings.recv().await.unwrap_or_else(|| Err(io::Error::other("a core has panicked")))?;
        }
        Ok(())
    }
}

fn start_core(
    shard: Shard,
    core: CoreId,
    mailboxes: Arc<[Arc<Mailbox<Shard>>]>,
    tuning: Tuning,
) -> Result<Reactor<Shard>, StartError> {
    if !core_affinity::set_for_current(Cpu { id: tuning.cpu }) {
        return Err(io::Error::other(format!("cannot pin a thread to CPU {}", tuning.cpu)).into());
    }
    Ok(Reactor::new(shard, Ring::new()?, core, mailboxes, tuning)?)
}
