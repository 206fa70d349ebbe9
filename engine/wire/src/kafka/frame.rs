//! Frames: a four-byte size, a header, and a message.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use super::WireError;
use super::fields::Encoding;

pub const SIZE_BYTES: usize = 4;

/// The length of the first frame in `input`, size field included, once that field has arrived.
#[inline]
pub fn length(mut input: &[u8], limit_bytes: usize) -> Result<Option<usize>, WireError> {
    let Ok(size_bytes) = input.try_get_i32() else { return Ok(None) };
    match usize::try_from(size_bytes) {
        Ok(size) if size <= limit_bytes => Ok(Some(SIZE_BYTES + size)),
        _ => Err(WireError::FrameSize { size_bytes, limit_bytes }),
    }
}

/// The fields that begin every request, whatever its version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestHead {
    pub api_key: i16,
    pub version: i16,
    pub correlation_id: i32,
}

impl RequestHead {
    /// Also returns what follows the client id: tagged fields, if any, and the message.
    #[inline]
    pub fn parse(frame: &[u8]) -> Result<(Self, &[u8]), WireError> {
        let mut input = frame.get(SIZE_BYTES..).ok_or(WireError::Truncated)?;
        let head = Self {
            api_key: input.try_get_i16()?,
            version: input.try_get_i16()?,
            correlation_id: input.try_get_i32()?,
        };
        Encoding { flexible: false }.get_string(&mut input)?;
        Ok((head, input))
    }
}

/// Appends a request's frame.
pub fn put_request<R: Request>(
    out: &mut BytesMut,
    correlation_id: i32,
    version: i16,
    request: &R,
) -> Result<(), WireError> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(StrBytes::from_static_str("ackbench")));
    put_frame(out, &header, request, version)
}

/// Appends a response's frame.
pub fn put_response<R: Encodable + HeaderVersion>(
    out: &mut BytesMut,
    correlation_id: i32,
    version: i16,
    response: &R,
) -> Result<(), WireError> {
    put_frame(out, &ResponseHeader::default().with_correlation_id(correlation_id), response, version)
}

/// Decodes a whole frame, size field included. Strings and records are slices of it.
pub fn get_request<R: Decodable + HeaderVersion>(frame: Bytes, version: i16) -> Result<R, WireError> {
    get_frame::<RequestHeader, R>(frame, version).map(|(_, request)| request)
}

/// As [`get_request`], and with the correlation id.
pub fn get_response<R: Decodable + HeaderVersion>(frame: Bytes, version: i16) -> Result<(i32, R), WireError> {
    get_frame::<ResponseHeader, R>(frame, version).map(|(header, response)| (header.correlation_id, response))
}

fn get_frame<H: Decodable, M: Decodable + HeaderVersion>(
    mut frame: Bytes,
    version: i16,
) -> Result<(H, M), WireError> {
    frame.try_get_i32()?;
    let header = H::decode(&mut frame, M::header_version(version)).map_err(WireError::library)?;
    Ok((header, M::decode(&mut frame, version).map_err(WireError::library)?))
}

fn put_frame<M: Encodable + HeaderVersion>(
    out: &mut BytesMut,
    header: &impl Encodable,
    message: &M,
    version: i16,
) -> Result<(), WireError> {
    let start = out.len();
    out.put_i32(0);
    header
        .encode(out, M::header_version(version))
        .and_then(|()| message.encode(out, version))
        .inspect_err(|_| out.truncate(start))
        .map_err(WireError::library)?;
    set_size(&mut out[start..], 0);
    Ok(())
}

/// Appends a response's header, with a size that [`set_size`] must fill in.
pub(super) fn begin_response(out: &mut BytesMut, correlation_id: i32, encoding: Encoding) {
    out.put_i32(0);
    out.put_i32(correlation_id);
    encoding.put_no_tags(out);
}

/// `elsewhere_bytes` are part of the frame, but sent from other buffers.
pub(super) fn set_size(frame: &mut [u8], elsewhere_bytes: usize) {
    let size = (frame.len() - SIZE_BYTES + elsewhere_bytes) as i32;
    frame[..SIZE_BYTES].copy_from_slice(&size.to_be_bytes());
}
