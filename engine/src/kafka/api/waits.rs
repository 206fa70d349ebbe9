//! The two ways in which simple requests wait: for the controller, or for partitions' answers.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{Context, Handled, Pending, Request, errors};
use crate::cluster::{CONTROLLER_CORE, Change, Metadata, TopicError};
use crate::io::Chunk;
use crate::log::topics::Topic;
use crate::log::{Answer, Query};
use crate::mail::{Mail, Reply};
use crate::model::PartitionId;

pub type Changed = Vec<Result<Arc<Topic>, TopicError>>;
pub type Answers = Vec<Result<Answer, ResponseError>>;

/// Asks the controller for `change`, and has `respond` encode the results.
pub fn change(
    request: &Request,
    change: Change,
    context: &mut Context,
    respond: impl FnOnce(Changed, &Metadata) -> Vec<Chunk> + Send + 'static,
) -> Handled {
    context.post.send(CONTROLLER_CORE, Mail::Change(request.ticket, change));
    Handled::Waiting(Box::new(Changing(Some(respond))))
}

struct Changing<F>(Option<F>);

impl<F: FnOnce(Changed, &Metadata) -> Vec<Chunk> + Send> Pending for Changing<F> {
    fn reply(&mut self, _: u32, reply: Reply, context: &mut Context) -> Option<Vec<Chunk>> {
        let Reply::Changed(results) = reply else { return None };
        Some(self.0.take()?(results, &context.metadata))
    }

    fn changes_topics(&self) -> bool {
        true
    }
}

/// Puts each query to its partition, and has `respond` encode the answers, in the same order.
pub fn query(
    request: &Request,
    queries: Vec<Result<(PartitionId, Query), ResponseError>>,
    context: &mut Context,
    respond: impl FnOnce(Answers) -> Vec<Chunk> + Send + 'static,
) -> Handled {
    let answers = queries.iter().map(|query| query.map(|_| Answer::NONE)).collect();
    let mut waiting = 0;
    for (part, query) in queries.into_iter().enumerate() {
        let Ok((partition, query)) = query else { continue };
        let ticket = request.ticket(part);
        context.post.send(context.metadata.owner(partition), Mail::Query { ticket, partition, query });
        waiting += 1;
    }
    if waiting == 0 {
        return Handled::Ready(respond(answers));
    }
    Handled::Waiting(Box::new(Querying { answers, waiting, respond: Some(respond) }))
}

struct Querying<F> {
    answers: Answers,
    waiting: usize,
    respond: Option<F>,
}

impl<F: FnOnce(Answers) -> Vec<Chunk> + Send> Pending for Querying<F> {
    fn reply(&mut self, part: u32, reply: Reply, _: &mut Context) -> Option<Vec<Chunk>> {
        let Reply::Answered(answer) = reply else { return None };
        self.answers[part as usize] = answer.map_err(errors::of_log);
        self.waiting -= 1;
        Some(self.respond.take_if(|_| self.waiting == 0)?(std::mem::take(&mut self.answers)))
    }
}

/// An error code, and an answer that is all -1 if there was an error.
pub fn split(answer: Result<Answer, ResponseError>) -> (i16, Answer) {
    (answer.err().map_or(0, |error| error.code()), answer.unwrap_or(Answer::NONE))
}
