//! The records inside a batch.

use super::WireError;
use super::fields::{get_signed, take};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset_delta: i64,
    pub timestamp_delta_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Still encoded, with their count in front.
    headers: &'a [u8],
}

/// A header's name and value.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

impl<'a> Record<'a> {
    #[inline(always)]
    fn parse(input: &mut &'a [u8]) -> Result<Self, WireError> {
        let Some(mut record) = get_nullable(input)? else {
            return Err(WireError::Malformed("a record has a negative length"));
        };
        take(&mut record, 1)?; // attributes, unused
        Ok(Self {
            timestamp_delta_ms: get_signed(&mut record)?,
            offset_delta: get_signed(&mut record)?,
            key: get_nullable(&mut record)?,
            value: get_nullable(&mut record)?,
            headers: record,
        })
    }

    /// Calls `visit` with each header in order, duplicates included.
    pub fn for_each_header(&self, mut visit: impl FnMut(Header<'a>)) -> Result<(), WireError> {
        let mut input = self.headers;
        let count = get_signed(&mut input)?;
        for _ in 0..count {
            let name =
                get_nullable(&mut input)?.ok_or(WireError::Malformed("a record header has no name"))?;
            visit((name, get_nullable(&mut input)?));
        }
        if count < 0 || !input.is_empty() {
            return Err(WireError::Malformed("a record's length disagrees with its contents"));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_headers(&self) -> Result<(), WireError> {
        if self.headers == [0] { Ok(()) } else { self.for_each_header(|_| {}) }
    }
}

/// Iterates over uncompressed records, and ends after the first malformed one.
#[derive(Debug, Clone)]
pub struct Records<'a> {
    rest: &'a [u8],
}

impl<'a> Records<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self { rest: body }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, WireError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        Some(Record::parse(&mut self.rest).inspect_err(|_| self.rest = &[]))
    }
}

#[inline(always)]
fn get_nullable<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, WireError> {
    match usize::try_from(get_signed(input)?) {
        Ok(length) => take(input, length).map(Some),
        Err(_) => Ok(None),
    }
}
