//! Monitoring over HTTP, on the control thread.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;

use super::Metrics;

const HEADER_PATIENCE: Duration = Duration::from_secs(30);

pub async fn serve(stream: TcpStream, cores: Arc<[Arc<Metrics>]>) {
    let service = service_fn(|request| {
        let (status, content_type, body) = match request.uri().path() {
            "/metrics" => (StatusCode::OK, "text/plain; version=0.0.4", Metrics::render(&cores)),
            "/healthz" => (StatusCode::OK, "application/json", r#"{"status":"ok"}"#.into()),
            _ => {
                (StatusCode::NOT_FOUND, "text/plain", "Not found. There are /metrics and /healthz.\n".into())
            }
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEADER_PATIENCE);
    if let Err(error) = server.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("monitoring connection: {error}");
    }
}
