//! One blocking connection to one broker, for the requests that carry no load.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use ackbench_wire::kafka::frame;
use bytes::BytesMut;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::Request;

/// For connecting, and for any answer that needs no work of the broker.
pub const PROMPT: Duration = Duration::from_secs(3);
/// Metadata for some 100,000 partitions.
const RESPONSE_MAX_BYTES: usize = 16 << 20;

/// The versions that this driver can speak. Later ones of Produce and Fetch change only the encoding.
fn spoken(api: ApiKey) -> RangeInclusive<i16> {
    match api {
        ApiKey::Produce => 3..=8,
        ApiKey::Fetch | ApiKey::Metadata => 4..=12,
        ApiKey::ListOffsets => 1..=7,
        ApiKey::InitProducerId => 0..=4,
        ApiKey::CreateTopics => 2..=7,
        ApiKey::DeleteTopics => 1..=5,
        _ => 0..=0,
    }
}

/// Errors are clauses that follow the broker's name.
pub struct Session {
    stream: TcpStream,
    pub address: SocketAddr,
    offered: Vec<ApiVersion>,
    correlation_id: i32,
}

impl Session {
    /// `name` is `HOST:PORT`.
    pub fn open(name: &str) -> Result<Self, String> {
        let mut failure = "the name has no address".to_owned();
        for address in name.to_socket_addrs().map_err(|error| error.to_string())? {
            match TcpStream::connect_timeout(&address, PROMPT) {
                Ok(stream) => {
                    let mut session = Self { stream, address, offered: Vec::new(), correlation_id: 0 };
                    // Every broker answers version 0.
                    session.offered = session.exchange(&ApiVersionsRequest::default(), 0, PROMPT)?.api_keys;
                    return Ok(session);
                }
                Err(error) => failure = error.to_string(),
            }
        }
        Err(failure)
    }

    /// The highest version that both sides speak.
    pub fn version(&self, api: ApiKey) -> Result<i16, String> {
        let (oldest, newest) = spoken(api).into_inner();
        let offer = self.offered.iter().find(|offer| offer.api_key == api as i16);
        offer
            .filter(|offer| offer.min_version <= newest && offer.max_version >= oldest)
            .map(|offer| offer.max_version.min(newest))
            .ok_or_else(|| format!("it serves none of the versions {oldest} to {newest} of {api:?}"))
    }

    /// After an error the session is of no more use.
    pub fn call<R: Request>(&mut self, request: &R, patience: Duration) -> Result<R::Response, String> {
        let api = ApiKey::try_from(R::KEY).map_err(|()| format!("API {} is unknown", R::KEY))?;
        self.exchange(request, self.version(api)?, patience)
    }

    fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        patience: Duration,
    ) -> Result<R::Response, String> {
        let foreign = |_| "its answer is not plaintext Kafka; check the port".to_owned();
        let broken = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("it did not answer within {} s", patience.as_secs())
            }
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                "it closed the connection, as a listener that needs TLS or SASL does".to_owned()
            }
            _ => error.to_string(),
        };
        let deadline = Instant::now() + patience;
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let mut buffer = BytesMut::new();
        frame::put_request(&mut buffer, self.correlation_id, version, request)
            .map_err(|error| error.to_string())?;
        self.stream.set_write_timeout(Some(patience)).map_err(broken)?;
        self.stream.write_all(&buffer).map_err(broken)?;

        buffer.resize(frame::SIZE_BYTES, 0);
        self.fill(&mut buffer, deadline).map_err(broken)?;
        let length = frame::length(&buffer, RESPONSE_MAX_BYTES).map_err(foreign)?;
        buffer.resize(length.unwrap_or(frame::SIZE_BYTES), 0);
        self.fill(&mut buffer[frame::SIZE_BYTES..], deadline).map_err(broken)?;
        let (correlation_id, response) = frame::get_response(buffer.freeze(), version).map_err(foreign)?;
        if correlation_id == self.correlation_id {
            Ok(response)
        } else {
            Err("it answered another request".into())
        }
    }

    /// Unlike `read_exact`, bounds the whole wait, however slowly the bytes come.
    fn fill(&mut self, mut buffer: &mut [u8], deadline: Instant) -> io::Result<()> {
        while !buffer.is_empty() {
            let left = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
            self.stream.set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
            match self.stream.read(buffer) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => buffer = &mut buffer[count..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
