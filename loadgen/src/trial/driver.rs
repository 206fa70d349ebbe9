//! What a protocol must provide, and the protocol-free halves of a producer and a consumer.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::TrialError;
use super::audit::{Audit, Ledger};
use super::clock::nanos;
use super::meter::{Meter, Times};
use super::payload::Address;
use super::schedule::{Message, Schedule};
use super::stage::Stage;
use super::timeline::Window;
use super::workload::Acks;

/// Moves messages for one protocol. Either future is dropped if the trial ends first.
pub trait Driver: Send + Sync + 'static {
    /// Connects, calls [`Source::begin`], sends until the source is exhausted, and returns once the target
    /// will add nothing more of what was sent.
    async fn produce(&self, source: &mut Source) -> Result<(), TrialError>;

    /// Connects, calls [`Seat::begin`], and returns once the producers have finished and all is read.
    /// After a fault of the target it reads the affected units again; see [`Audit::begin_recount`].
    async fn consume(&self, sink: &mut Sink) -> Result<(), TrialError>;
}

/// A client's place on a worker.
#[derive(Clone)]
pub struct Seat {
    pub stage: Arc<Stage>,
    pub meter: Rc<RefCell<Meter>>,
}

impl Seat {
    /// Reports this client as ready, and waits for all the others.
    pub async fn begin(&self) -> Window {
        self.stage.unready.fetch_sub(1, SeqCst);
        let mut changes = self.stage.window.subscribe();
        let window = changes.wait_for(Option::is_some).await.ok().and_then(|window| *window);
        let window = window.expect("the stage holds the sender");
        self.meter.borrow_mut().start(window);
        window
    }
}

/// Consecutive messages of one producer to one unit, which are sent and acked together.
#[derive(Debug, Default)]
pub struct Parcel {
    pub unit: u32,
    pub sequences: Range<u64>,
    pub times: Times,
    pub payload_bytes: u64,
}

/// Gives a producer its messages, and keeps account of what becomes of them.
pub struct Source {
    pub seat: Seat,
    pub producer: u16,
    pub ledger: Ledger,
    /// Messages that were scheduled and given up before they were made.
    pub abandoned: u64,
    schedule: Option<Schedule>,
    /// The schedule is given up halfway through the drain, so that what was sent can still be audited.
    abandon_ns: u64,
    blocked: bool,
    /// When the driver last came out of being blocked. Lateness up to then is the target's doing.
    unblocked_ns: u64,
}

impl Source {
    pub fn new(seat: Seat, producer: u16) -> Self {
        let ledger = Ledger::new(seat.stage.workload.units(), seat.stage.guarantee.acks == Acks::None);
        Self {
            seat,
            producer,
            ledger,
            abandoned: 0,
            schedule: None,
            abandon_ns: u64::MAX,
            blocked: false,
            unblocked_ns: 0,
        }
    }

    pub async fn begin(&mut self) {
        let Window { start_ns, close_ns, .. } = self.seat.begin().await;
        let Stage { workload, shape, .. } = &*self.seat.stage;
        self.schedule = Some(Schedule::new(workload, shape.clone(), self.producer, start_ns, close_ns));
        self.abandon_ns = close_ns + nanos(workload.drain) / 2;
    }

    /// When the next message is due; `None` if there is no more.
    pub fn due_ns(&self) -> Option<u64> {
        self.schedule.as_ref()?.due_ns()
    }

    /// Whether the consumers must catch up first; [`Backlog::shrunk`](super::backlog::Backlog::shrunk)
    /// says when to ask again.
    pub fn is_held(&self, now_ns: u64) -> bool {
        self.seat.stage.backlog.as_ref().is_some_and(|backlog| backlog.holds(now_ns))
    }

    /// Hands due messages to `take`, until it returns false.
    #[inline]
    pub fn pour(&mut self, now_ns: u64, mut take: impl FnMut(Message) -> bool) {
        if self.is_held(now_ns) {
            return;
        }

        if std::mem::take(&mut self.blocked) {
            self.unblocked_ns = now_ns;
        }
        let Some(schedule) = &mut self.schedule else { return };
        if now_ns >= self.abandon_ns {
            self.abandoned += schedule.abandon();
        }
        let backlog = self.seat.stage.backlog.as_ref();
        let mut meter = self.seat.meter.borrow_mut();
        let mut count = 0;
        while let Some(message) = schedule.next(now_ns) {
            count += 1;
            if backlog.is_none() {
                meter.woke(message.scheduled_ns, now_ns - message.scheduled_ns.max(self.unblocked_ns));
            }
            if !take(message) {
                break;
            }
        }
        if let Some(backlog) = backlog {
            backlog.produced(count, now_ns);
        }
    }

    /// The driver can take nothing until the target makes room.
    pub fn block(&mut self, now_ns: u64) {
        self.blocked = true;
        if let Some(schedule) = self.schedule.as_mut().filter(|_| now_ns >= self.abandon_ns) {
            self.abandoned += schedule.abandon();
        }
    }

    /// The parcel has been written to the target for the first time.
    pub fn sent(&mut self, parcel: &Parcel, now_ns: u64) {
        self.ledger.sent(parcel.unit, parcel.sequences.clone());
        self.seat.meter.borrow_mut().sent(&parcel.times, parcel.payload_bytes, now_ns);
    }

    pub fn acked(&mut self, parcel: &Parcel, now_ns: u64) {
        self.ledger.acked(parcel.unit, parcel.sequences.clone());
        self.seat.meter.borrow_mut().acked(&parcel.times, now_ns);
    }
}

/// Verifies, audits and times what a consumer receives.
pub struct Sink {
    pub seat: Seat,
    subscription: u32,
    /// One for each unit that this consumer reads, in their order.
    pub audits: Vec<Audit>,
    times: Times,
}

impl Sink {
    pub fn new(seat: Seat, subscription: u32, member: u32) -> Self {
        let workload = &seat.stage.workload;
        let units = (member..workload.units() as u32).step_by(workload.consumers as usize);
        let audits = units.map(|unit| Audit::new(unit, workload.producers)).collect();
        Self { seat, subscription, audits, times: Times::default() }
    }

    /// Takes in keys and payloads that arrived at `now_ns` from the unit of `audits[slot]`.
    #[inline]
    pub fn receive<'a>(
        &mut self,
        slot: usize,
        messages: impl Iterator<Item = (Option<u32>, &'a [u8])>,
        now_ns: u64,
    ) {
        let (stage, audit) = (&*self.seat.stage, &mut self.audits[slot]);
        if let Some(recount) = &mut audit.recount {
            // A second reading is in no figure.
            let verify = |(key, payload)| stage.payloads.verify(payload, Address { unit: audit.unit, key });
            return messages.filter_map(verify).for_each(|stamp| recount.found(stamp));
        }
        let passed_before = audit.passed();
        self.times.clear();
        for (key, payload) in messages {
            match stage.payloads.verify(payload, Address { unit: audit.unit, key }) {
                Some(stamp) if audit.received(stamp, key) => self.times.push(stamp.scheduled_ns),
                Some(_) => {}
                None => audit.corrupted(1),
            }
        }
        self.seat.meter.borrow_mut().delivered(&self.times, now_ns);
        if let Some(backlog) = &stage.backlog {
            backlog.passed(self.subscription, audit.passed() - passed_before);
        }
    }
}
