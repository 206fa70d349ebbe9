//! InitProducerId, for idempotent producers.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use super::{Context, Handled, Refusal, Request};
use crate::complain::complain;

/// The engine's epoch stands above these bits, so ids stay unique with nothing to store.
const RUN_BITS: u32 = 40;

pub fn handle(request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let asked: InitProducerIdRequest = request.decode(frame)?;
    let response = InitProducerIdResponse::default();
    if asked.transactional_id.is_some() {
        complain!("refusing the transactional producer at {}: transactions are not served", request.peer);
        return request.respond(
            &response.with_error_code(ResponseError::UnsupportedVersion.code()).with_producer_epoch(-1),
        );
    }
    let in_run = context.producer_ids_issued * context.metadata.cores as u64 + u64::from(context.core.0);
    context.producer_ids_issued += 1;
    request.respond(
        &response.with_producer_id(ProducerId(i64::from(context.metadata.epoch) << RUN_BITS | in_run as i64)),
    )
}
