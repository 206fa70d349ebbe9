//! The clock, the cores, and the agenda of all that is about to happen to them.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use ackbench_engine::admin::Config;
use ackbench_engine::io::{BLOCK_BYTES, DiskOp, Event, Lane, Machine, Op};
use ackbench_engine::log::layout::Layout;
use ackbench_engine::log::recovery::{Options, recover};
use ackbench_engine::model::{Now, SocketId, Time};
use ackbench_engine::shard::{Done, Shard};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::disk::{Loss, SimDisk};
use super::names::ROOT;
use super::network::{Client, Link};

const START_UNIX_MS: i64 = 1_800_000_000_000;
const MAX_PARTITIONS: usize = 2000;
const MAX_CORES: usize = 4;
const FULL_QUEUE_SHARE: f64 = 0.1;
/// A core that takes so many turns in a row with nothing in or out is spinning.
const MAX_EMPTY_TURNS: u32 = 1000;
/// Whatever takes longer than this, in simulated time, hangs.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// How a run of the engine ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Stop,
    Kill,
    PowerCut(Loss),
}

impl Ending {
    pub const WORST: Self = Self::PowerCut(Loss::Everything);
    pub const CRASHES: [Self; 3] = [Self::Kill, Self::WORST, Self::PowerCut(Loss::Random)];
    pub const ALL: [Self; 4] = [Self::Stop, Self::Kill, Self::WORST, Self::PowerCut(Loss::Random)];
}

/// A kind of disk operation that can be held back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    Appends,
    Commits,
    Jobs(Lane),
}

enum Step {
    Disk(usize, DiskOp<Done>),
    Report(usize, Event<Done>),
    Transfer(Client),
}

struct Core {
    shard: Shard,
    events: Vec<Event<Done>>,
    mail: Vec<Vec<<Shard as Machine>::Mail>>,
    wakes_at: Option<Time>,
    empty_turns: u32,
}

impl Core {
    fn wake_by(&mut self, at: Time) {
        self.wakes_at = Some(self.wakes_at.map_or(at, |planned| planned.min(at)));
    }
}

pub struct Sim {
    pub rng: SmallRng,
    pub disk: SimDisk,
    /// These two take effect at the next start.
    pub core_count: usize,
    pub journal_bytes: usize,
    pub(super) links: Vec<Link>,
    /// For the requests whose connection is of no interest.
    pub(super) any_client: Option<Client>,
    pub(super) next_message_id: u64,
    time: Time,
    cores: Vec<Core>,
    agenda: BTreeMap<(Time, u64), Step>,
    steps_planned: u64,
    stalls: Vec<Stall>,
    stalled: Vec<Step>,
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: SmallRng::seed_from_u64(seed),
            disk: SimDisk::new(seed),
            core_count: 1 + (seed as usize + 1) % MAX_CORES,
            journal_bytes: 32 * BLOCK_BYTES,
            links: Vec::new(),
            any_client: None,
            next_message_id: 0,
            time: Time(1),
            cores: Vec::new(),
            agenda: BTreeMap::new(),
            steps_planned: 0,
            stalls: Vec::new(),
            stalled: Vec::new(),
        }
    }

    /// A copy of a machine on which the engine is not running, with other luck.
    pub fn fork(&mut self) -> Self {
        assert!(self.cores.is_empty());
        let seed = self.rng.random();
        let Self { core_count, journal_bytes, next_message_id, time, .. } = *self;
        Self {
            disk: self.disk.fork(seed),
            core_count,
            journal_bytes,
            next_message_id,
            time,
            ..Self::new(seed)
        }
    }

    pub fn now(&self) -> Now {
        Now { time: self.time, unix_ms: START_UNIX_MS + (self.time.0 / 1_000_000) as i64 }
    }

    pub fn change_core_count(&mut self) {
        self.core_count = self.rng.random_range(1..=MAX_CORES);
    }

    pub fn start(&mut self) -> io::Result<()> {
        assert!(self.cores.is_empty());
        let layout = Layout::new(Path::new(ROOT));
        let options = Options {
            cores: self.core_count,
            journal_bytes: self.journal_bytes as u64,
            nonce: self.rng.random(),
            now_ms: self.now().unix_ms,
        };
        let recovered = recover(&self.disk, &layout, &options)?;
        let core = |shard| Core {
            shard,
            events: Vec::new(),
            mail: Vec::new(),
            wakes_at: Some(self.time),
            empty_turns: 0,
        };
        let shards = Shard::build_all(recovered, &layout, &Config::default(), MAX_PARTITIONS);
        self.cores = shards.into_iter().map(core).collect();
        Ok(())
    }

    /// Asks each core to stop, at slightly different times.
    fn begin_stop(&mut self) {
        (0..self.cores.len()).for_each(|core| self.plan(Step::Report(core, Event::Stop)));
    }

    pub fn end(&mut self, ending: Ending) {
        if ending == Ending::Stop {
            self.begin_stop();
            let stopped =
                self.run_until(PATIENCE, |sim| sim.cores.iter().all(|core| core.shard.has_stopped()));
            assert!(stopped || self.disk.is_dead(), "the engine does not stop");
        }
        self.cores.clear();
        self.agenda.clear();
        self.stalls.clear();
        self.stalled.clear();
        self.links.iter_mut().for_each(Link::close);
        self.disk.revive();
        if let Ending::PowerCut(loss) = ending {
            self.disk.cut_power(loss);
        }
    }

    #[track_caller]
    pub fn restart(&mut self, ending: Ending) {
        self.end(ending);
        self.start().unwrap();
    }

    pub fn stall(&mut self, stall: Stall) {
        self.stalls.push(stall);
    }

    pub fn end_stalls(&mut self) {
        self.stalls.clear();
        std::mem::take(&mut self.stalled).into_iter().for_each(|step| self.plan(step));
    }

    pub fn connect(&mut self) -> Client {
        let core = self.rng.random_range(0..self.cores.len());
        self.connect_to(core)
    }

    pub fn connect_to(&mut self, core: usize) -> Client {
        let client = Client(self.links.len());
        self.links.push(Link::to(core));
        let [local, peer] = [9092, 50_000].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        self.plan(Step::Report(core, Event::Accepted { socket: SocketId(client.0 as u64), local, peer }));
        client
    }

    /// Changes a connection, and lets the network act on the change soon after.
    pub(super) fn touch(&mut self, client: Client, change: impl FnOnce(&mut Link)) {
        change(&mut self.links[client.0]);
        self.plan(Step::Transfer(client));
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Returns false if `limit` passes, or the machine dies, before `is_done`.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.time + limit;
        while !is_done(self) {
            if self.disk.is_dead() {
                return false;
            }
            let turns =
                self.cores.iter().enumerate().filter_map(|(at, core)| Some((core.wakes_at?, Some(at))));
            let step = self.agenda.first_key_value().map(|(&(time, _), _)| (time, None));
            let Some((time, core)) = turns.chain(step).min().filter(|&(time, _)| time <= end) else {
                self.time = end;
                return false;
            };
            self.time = self.time.max(time);
            match core {
                Some(core) => self.turn(core),
                None => self.take_step(),
            }
        }
        true
    }

    fn soon(&mut self) -> Time {
        self.time + Duration::from_micros(self.rng.random_range(1..50))
    }

    fn plan(&mut self, step: Step) {
        let longest_us = match (&step, self.rng.random_range(0..20)) {
            (Step::Disk(_, DiskOp::Job { .. }), 0) => 50_000,
            (Step::Disk(_, DiskOp::Job { .. } | DiskOp::Commit { .. }), _) | (_, 0) => 2_000,
            _ => 100,
        };
        let at = self.time + Duration::from_micros(self.rng.random_range(1..longest_us));
        self.steps_planned += 1;
        self.agenda.insert((at, self.steps_planned), step);
    }

    fn take_step(&mut self) {
        match self.agenda.pop_first().unwrap().1 {
            Step::Disk(core, op) if self.stalls.contains(&kind(&op)) => {
                self.stalled.push(Step::Disk(core, op))
            }
            Step::Disk(core, op) => {
                let event = perform(op, &self.disk);
                self.plan(Step::Report(core, event));
            }
            Step::Report(core, event) => self.report(core, event),
            Step::Transfer(client) => {
                let (link, socket) = (&mut self.links[client.0], SocketId(client.0 as u64));
                let (core, events) =
                    (link.core, [link.finish_receive(socket, &mut self.rng), link.finish_send(socket)]);
                events.into_iter().flatten().for_each(|event| self.report(core, event));
            }
        }
    }

    fn report(&mut self, core: usize, event: Event<Done>) {
        let soon = self.soon();
        self.cores[core].events.push(event);
        self.cores[core].wake_by(soon);
    }

    fn turn(&mut self, at: usize) {
        let (now, soon) = (self.now(), self.soon());
        let core = &mut self.cores[at];
        core.wakes_at = None;
        if core.shard.has_stopped() {
            return;
        }
        let had_input = !core.events.is_empty() || !core.mail.is_empty();
        core.events.drain(..).for_each(|event| core.shard.handle(now, event));
        core.mail.drain(..).for_each(|mail| core.shard.deliver(now, mail));
        let (mut ops, mut posted, mut refused) = (Vec::new(), Vec::new(), false);
        core.shard.end_turn(now, &mut ops);
        core.shard.post(&mut |to, mail| match self.rng.random_bool(FULL_QUEUE_SHARE) {
            true => refused = true,
            false => posted.push((to.index(), std::mem::take(mail))),
        });

        let deadline = if refused { Some(soon) } else { core.shard.deadline() };
        core.wakes_at = deadline.map(|deadline| deadline.max(soon));
        let spins = !had_input && ops.is_empty() && core.wakes_at == Some(soon);
        core.empty_turns = if spins { core.empty_turns + 1 } else { 0 };
        assert!(core.empty_turns < MAX_EMPTY_TURNS, "core {at} spins");
        for (to, mail) in posted {
            self.cores[to].mail.push(mail);
            self.cores[to].wake_by(soon);
        }
        for op in ops {
            let client = |socket: SocketId| Client(socket.0 as usize);
            match op {
                Op::Receive { socket, buffer, max_bytes } => {
                    self.touch(client(socket), |link| link.start_receive(buffer, max_bytes))
                }
                Op::Send { socket, chunks } => self.touch(client(socket), |link| link.start_send(chunks)),
                Op::Close { socket } => self.touch(client(socket), Link::close),
                Op::Disk(op) => self.plan(Step::Disk(at, op)),
            }
        }
    }
}

fn kind(op: &DiskOp<Done>) -> Stall {
    match op {
        DiskOp::Append { .. } => Stall::Appends,
        DiskOp::Commit { .. } => Stall::Commits,
        DiskOp::Job { lane, .. } => Stall::Jobs(*lane),
    }
}

fn perform(op: DiskOp<Done>, disk: &SimDisk) -> Event<Done> {
    match op {
        DiskOp::Append { partition, file, position, buffers } => {
            Event::Appended { partition, result: file.write_all_at(&buffers.concat(), position) }
        }
        DiskOp::Commit { file, position, blocks } => {
            let sizes = [blocks.as_ptr().addr(), blocks.len(), position as usize];
            assert!(sizes.iter().all(|size| size % BLOCK_BYTES == 0), "a commit is unfit for direct I/O");
            assert!(position + blocks.len() as u64 <= file.size().unwrap(), "a commit overruns the journal");
            Event::Committed { result: file.write_all_at(&blocks, position).and_then(|()| file.sync()) }
        }
        DiskOp::Job { work, .. } => Event::Done(work(disk)),
    }
}
