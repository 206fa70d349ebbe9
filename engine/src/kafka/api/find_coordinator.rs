//! FindCoordinator: always this node.

use bytes::Bytes;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::{BROKER_ID, Context, Handled, Refusal, Request};

const FIRST_WITH_MANY_KEYS: i16 = 4;

pub fn handle(request: &Request, frame: Bytes, _: &mut Context) -> Result<Handled, Refusal> {
    let asked: FindCoordinatorRequest = request.decode(frame)?;
    let (host, port) = request.advertised();
    let response = FindCoordinatorResponse::default();
    if request.head.version < FIRST_WITH_MANY_KEYS {
        return request.respond(
            &response.with_error_message(None).with_node_id(BROKER_ID).with_host(host).with_port(port),
        );
    }
    let here = Coordinator::default()
        .with_error_message(None)
        .with_node_id(BROKER_ID)
        .with_host(host)
        .with_port(port);
    let coordinators = asked.coordinator_keys.into_iter().map(|key| here.clone().with_key(key));
    request.respond(&response.with_coordinators(coordinators.collect()))
}
