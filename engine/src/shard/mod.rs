//! One core's whole logic: its connections, its partitions, and the mail between them.

mod readers;

use std::sync::Arc;
use std::time::Duration;

use readers::Readers;

use crate::admin::{Config, Metrics};
use crate::cluster::{self, CONTROLLER_CORE, Controller, Metadata};
use crate::io::{DiskOp, Event, Machine, Op};
use crate::kafka::{Context, Frontend};
use crate::log::layout::Layout;
use crate::log::recovery::Recovered;
use crate::log::{self, Store};
use crate::mail::{Mail, Post, Reply};
use crate::model::{CoreId, Now, Time};

/// How long a stop waits for clients to take their last replies.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

pub struct Shard {
    core: CoreId,
    frontend: Frontend,
    context: Context,
    store: Store,
    readers: Readers,
    controller: Option<Controller>,
    controller_ops: Vec<DiskOp<cluster::Done>>,
    /// The core's own outbox is swapped with this, so that neither is allocated again.
    own_mail: Vec<Mail>,
    sends_deferred: bool,
    phase: Phase,
    drained_cores: usize,
    metrics: Arc<Metrics>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// Connections take no more requests, and are cut off at this time.
    Draining(Time),
    /// Other cores may still have work for this one's partitions.
    Drained,
    Closing,
}

pub enum Done {
    Log(log::Done),
    Controller(cluster::Done),
}

impl Shard {
    /// Deals out what recovery found, to one shard for each of its stores.
    pub fn build_all(
        recovered: Recovered,
        layout: &Layout,
        config: &Config,
        max_partitions: usize,
    ) -> Vec<Self> {
        let Recovered { cluster_id, epoch, topics, partitions, mut stores } = recovered;
        let mut metadata = Metadata::new(cluster_id, epoch, stores.len());
        topics.into_iter().for_each(|topic| metadata.insert(Arc::new(topic)));
        for partition in partitions {
            stores[metadata.owner(partition.id()).index()].add(partition);
        }
        let metadata = Arc::new(metadata);
        let build = |(core, store)| Self {
            core,
            frontend: Frontend::default(),
            context: Context::new(core, metadata.clone(), config.clone(), Post::new(metadata.cores)),
            store,
            readers: Readers::default(),
            controller: (core == CONTROLLER_CORE)
                .then(|| Controller::new(layout.clone(), metadata.clone(), max_partitions)),
            controller_ops: Vec::new(),
            own_mail: Vec::new(),
            sends_deferred: false,
            phase: Phase::Running,
            drained_cores: 0,
            metrics: Arc::default(),
        };
        metadata.all_cores().zip(stores).map(build).collect()
    }

    pub fn metrics(&self) -> Arc<Metrics> {
        self.metrics.clone()
    }

    fn open_mail(&mut self, now: Now, mail: Mail) {
        let post = &mut self.context.post;
        match mail {
            Mail::Append { ticket, partition, batch, header } => {
                self.store.append(now, partition, batch, header, ticket);
            }
            Mail::Read(ticket, read) => self.readers.start(now, ticket, read, &mut self.store, post),
            Mail::Forget(ticket) => self.readers.forget(ticket),
            Mail::Query { ticket, partition, query } => self.store.query(partition, query, ticket),
            Mail::Reply(ticket, reply) => self.frontend.reply(ticket, reply, &mut self.context),
            Mail::Change(ticket, change) => {
                if let Some(controller) = self.controller.as_mut().filter(|_| self.phase == Phase::Running) {
                    controller.request(ticket, change);
                }
            }
            Mail::Publish { metadata, added, removed } => {
                added.into_iter().for_each(|partition| self.store.add(partition));
                let removed = || removed.iter().flat_map(|topic| topic.partition_ids());
                removed().for_each(|id| self.store.remove(id));
                self.readers.refresh(now, &mut self.store, post);
                removed().for_each(|id| self.readers.unwatch(id));
                post.send(CONTROLLER_CORE, Mail::Published);
                self.context.metadata = metadata;
            }
            Mail::Published => self.controller.iter_mut().for_each(|controller| controller.published(post)),
            Mail::Drained => self.drained_cores += 1,
        }
    }

    /// Passes results on and opens the core's own mail, until neither leads to more.
    fn settle(&mut self, now: Now) {
        loop {
            let post = &mut self.context.post;
            for (ticket, result) in self.store.effects.appended.drain(..) {
                post.reply(ticket, Reply::Appended(result));
            }
            for (ticket, result) in self.store.effects.answered.drain(..) {
                post.reply(ticket, Reply::Answered(result));
            }
            self.readers.refresh(now, &mut self.store, post);
            if post.outbox(self.core).is_empty() {
                return;
            }
            let mut mail = std::mem::replace(post.outbox(self.core), std::mem::take(&mut self.own_mail));
            mail.drain(..).for_each(|mail| self.open_mail(now, mail));
            self.own_mail = mail;
        }
    }

    fn advance_stop(&mut self, now: Now, ops: &mut Vec<Op<Done>>) {
        if let Phase::Draining(deadline) = self.phase {
            if deadline <= now.time {
                self.frontend.cut_off(ops);
            }
            if self.frontend.is_empty() && self.controller.as_ref().is_none_or(Controller::is_idle) {
                self.phase = Phase::Drained;
                self.context
                    .metadata
                    .all_cores()
                    .for_each(|core| self.context.post.send(core, Mail::Drained));
            }
        }
        if self.phase == Phase::Drained && self.drained_cores == self.context.metadata.cores {
            self.phase = Phase::Closing;
            self.store.close(now);
        }
    }
}

impl Machine for Shard {
    type Done = Done;
    type Mail = Mail;

    fn handle(&mut self, now: Now, event: Event<Done>) {
        self.context.now = now;
        match event {
            Event::Accepted { socket, local, peer } => self.frontend.accepted(socket, local, peer),
            Event::Received { socket, buffer } => self.frontend.received(socket, buffer, &mut self.context),
            Event::Sent { socket, result } => self.frontend.sent(socket, result, &mut self.context),
            Event::Appended { partition, result } => self.store.write_done(now, partition, result),
            Event::Committed { result } => self.store.commit_done(result),
            Event::Done(Done::Log(done)) => self.store.job_done(now, done),
            Event::Done(Done::Controller(done)) => {
                let post = &mut self.context.post;
                self.controller_ops.extend(self.controller.as_mut().and_then(|it| it.job_done(done, post)));
            }
            Event::Stop if self.phase == Phase::Running => {
                self.phase = Phase::Draining(now.time + STOP_PATIENCE);
                self.frontend.stop(&mut self.context);
            }
            Event::Stop => {}
        }
    }

    fn deliver(&mut self, now: Now, mail: Vec<Mail>) {
        self.context.now = now;
        mail.into_iter().for_each(|mail| self.open_mail(now, mail));
    }

    fn end_turn(&mut self, now: Now, ops: &mut Vec<Op<Done>>) {
        self.context.now = now;
        self.frontend.expire(&mut self.context);
        self.settle(now);
        self.advance_stop(now, ops);
        self.store.end_turn(now);

        // Most writes complete at once. One more turn lets their acks share a send, and frees
        // their buffers for the next receive.
        let writes = self.store.effects.disk.iter().any(|op| matches!(op, DiskOp::Append { .. }));
        self.sends_deferred = writes && !self.sends_deferred;
        ops.extend(self.store.effects.disk.drain(..).map(|op| Op::Disk(op.map(Done::Log))));
        self.controller_ops
            .extend(self.controller.as_mut().and_then(|controller| controller.start_next(now)));
        ops.extend(self.controller_ops.drain(..).map(|op| Op::Disk(op.map(Done::Controller))));
        if !self.sends_deferred {
            self.frontend.flush(&mut self.context, ops);
        }
        self.metrics.publish(&self.store.counters);
    }

    fn post(&mut self, send: &mut dyn FnMut(CoreId, &mut Vec<Mail>)) {
        for core in self.context.metadata.all_cores().filter(|&core| core != self.core) {
            let outbox = self.context.post.outbox(core);
            if !outbox.is_empty() {
                send(core, outbox);
            }
        }
    }

    fn deadline(&self) -> Option<Time> {
        let stop = match self.phase {
            Phase::Draining(deadline) if !self.frontend.is_empty() => Some(deadline),
            Phase::Draining(_) => self.controller.as_ref().is_none_or(Controller::is_idle).then_some(Time(0)),
            _ => None,
        };
        let unfinished = self.sends_deferred || self.context.post.has_mail_for(self.core);
        [unfinished.then_some(Time(0)), stop, self.frontend.deadline(), self.store.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    fn has_stopped(&self) -> bool {
        self.phase == Phase::Closing && self.store.is_closed() && !self.context.post.holds_drained()
    }
}
