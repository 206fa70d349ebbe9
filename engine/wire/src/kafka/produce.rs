//! The broker's side of Produce, versions 3 to 11, with no allocation per request.
//!
//! A response mirrors its request, so it is laid out while the request is read, and each
//! partition's outcome is filled in when it is known.

use std::ops::Range;

use bytes::{Buf, BufMut, BytesMut};

use super::WireError;
use super::fields::{Encoding, take};
use super::frame::{RequestHead, begin_response, set_size};

const FIRST_WITH_LOG_START: i16 = 5;
const FIRST_WITH_RECORD_ERRORS: i16 = 8;
const FIRST_FLEXIBLE: i16 = 9;

/// An empty part takes a sixth of the bytes of its outcome, so the count needs a bound of its own.
const MAX_PARTS: usize = 100_000;
const TOO_MANY: WireError = WireError::Malformed("a Produce request names more than 100,000 partitions");

/// One partition's share of a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// Where in the frame the topic's name is.
    pub topic: Range<usize>,
    pub partition: i32,
    /// Where in the frame the records are.
    pub records: Range<usize>,
    /// Where in the response buffer [`set_outcome`] must write.
    pub outcome_at: usize,
}

/// Reads the request in `frame` into `parts`, appends its response to `out`, and returns `acks`.
///
/// After an error, the ends of `parts` and `out` mean nothing.
pub fn read(frame: &[u8], parts: &mut Vec<Part>, out: &mut BytesMut) -> Result<i16, WireError> {
    let (head, mut input) = RequestHead::parse(frame)?;
    let encoding = Encoding { flexible: head.version >= FIRST_FLEXIBLE };
    let ending_at = |rest: &[u8], length: usize| frame.len() - rest.len() - length..frame.len() - rest.len();
    encoding.skip_tags(&mut input)?;
    encoding.get_string(&mut input)?; // transactional id
    let acks = input.try_get_i16()?;
    input.try_get_i32()?; // timeout, which bounds only the wait for replicas

    let start = out.len();
    begin_response(out, head.correlation_id, encoding);
    for _ in 0..mirror_count(encoding, &mut input, out)? {
        let name = encoding.get_string(&mut input)?;
        let topic = ending_at(input, name.len());
        encoding.put_string(out, name);
        for _ in 0..mirror_count(encoding, &mut input, out)? {
            let partition = input.try_get_i32()?;
            let length = encoding.get_length(&mut input)?;
            take(&mut input, length)?;
            out.put_i32(partition);
            let records = ending_at(input, length);
            parts.push(Part { topic: topic.clone(), partition, records, outcome_at: out.len() });
            if parts.len() > MAX_PARTS {
                return Err(TOO_MANY);
            }
            put_blank_outcome(out, head.version, encoding);
            encoding.skip_tags(&mut input)?;
        }
        encoding.skip_tags(&mut input)?;
        encoding.put_no_tags(out);
    }
    encoding.skip_tags(&mut input)?;
    out.put_i32(0); // throttle time
    encoding.put_no_tags(out);
    set_size(&mut out[start..], 0);
    Ok(acks)
}

fn mirror_count(encoding: Encoding, input: &mut &[u8], out: &mut BytesMut) -> Result<usize, WireError> {
    let count = encoding.get_length(input)?;
    encoding.put_length(out, count);
    if count > MAX_PARTS { Err(TOO_MANY) } else { Ok(count) }
}

/// All ones: an unknown error, and no offset or append time.
fn put_blank_outcome(out: &mut BytesMut, version: i16, encoding: Encoding) {
    out.put_bytes(0xff, if version >= FIRST_WITH_LOG_START { 26 } else { 18 });
    if version >= FIRST_WITH_RECORD_ERRORS {
        encoding.put_length(out, 0);
        encoding.put_null_string(out);
    }
    encoding.put_no_tags(out);
}

/// Fills in the outcome that `out` begins with: a base offset and the log's start, or an error code.
pub fn set_outcome(mut out: &mut [u8], version: i16, outcome: Result<(i64, i64), i16>) {
    let (base_offset, log_start_offset) = outcome.unwrap_or((-1, -1));
    out.put_i16(outcome.err().unwrap_or(0));
    out.put_i64(base_offset);
    out.put_i64(-1); // records keep their producer's timestamps
    if version >= FIRST_WITH_LOG_START {
        out.put_i64(log_start_offset);
    }
}
