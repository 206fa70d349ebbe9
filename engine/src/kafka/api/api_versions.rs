//! ApiVersions.

use ackbench_wire::kafka::frame::RequestHead;
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiVersionsResponse;
use kafka_protocol::messages::api_versions_response::ApiVersion;

use super::{APIS, Context, Handled, Refusal, Request};

pub fn handle(request: &Request, _: Bytes, _: &mut Context) -> Result<Handled, Refusal> {
    request.respond(&response())
}

/// Answers in version 0, which every client can read, so that it can ask again.
pub fn too_new(request: &Request) -> Result<Handled, Refusal> {
    let request = Request { head: RequestHead { version: 0, ..request.head }, ..*request };
    request.respond(&response().with_error_code(ResponseError::UnsupportedVersion.code()))
}

fn response() -> ApiVersionsResponse {
    let apis = APIS.iter().map(|(key, versions, _)| {
        ApiVersion::default()
            .with_api_key(*key as i16)
            .with_min_version(*versions.start())
            .with_max_version(*versions.end())
    });
    ApiVersionsResponse::default().with_api_keys(apis.collect())
}
