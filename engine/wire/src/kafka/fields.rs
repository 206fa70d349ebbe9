//! Variable-length fields: varints, and the two encodings of strings, arrays and tags.

use bytes::{Buf, BufMut};

use super::WireError;

#[inline]
pub fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], WireError> {
    match input.split_off(..count) {
        Some(taken) => Ok(taken),
        None => Err(WireError::Truncated),
    }
}

#[inline(always)]
pub fn get_unsigned(input: &mut &[u8]) -> Result<u64, WireError> {
    match **input {
        [low, ..] if low < 0x80 => {
            *input = &input[1..];
            Ok(low.into())
        }
        [low, high, ..] if high < 0x80 => {
            *input = &input[2..];
            Ok(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        _ => {
            // By value, so that the common cases can keep `input` in registers.
            let (value, rest) = split_long_unsigned(input)?;
            *input = rest;
            Ok(value)
        }
    }
}

fn split_long_unsigned(mut input: &[u8]) -> Result<(u64, &[u8]), WireError> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = input.try_get_u8()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((value, input));
        }
    }
    Err(WireError::Malformed("a varint is longer than ten bytes"))
}

#[inline(always)]
pub fn get_signed(input: &mut &[u8]) -> Result<i64, WireError> {
    let zigzag = get_unsigned(input)?;
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline]
fn put_unsigned(out: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub fn put_signed(out: &mut impl BufMut, value: i64) {
    put_unsigned(out, zigzag(value));
}

#[inline]
pub fn signed_bytes(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

/// Newer versions of each message use varint lengths and end each structure with tagged fields.
#[derive(Debug, Clone, Copy)]
pub struct Encoding {
    pub flexible: bool,
}

impl Encoding {
    /// The length of an array or of a byte string; null counts as empty.
    pub fn get_length(self, input: &mut &[u8]) -> Result<usize, WireError> {
        let length = if self.flexible {
            get_unsigned(input)?.saturating_sub(1) as usize
        } else {
            input.try_get_i32()?.max(0) as usize
        };
        if length > input.len() { Err(WireError::Truncated) } else { Ok(length) }
    }

    /// Null counts as empty.
    pub fn get_string<'a>(self, input: &mut &'a [u8]) -> Result<&'a [u8], WireError> {
        let length =
            if self.flexible { self.get_length(input)? } else { input.try_get_i16()?.max(0) as usize };
        take(input, length)
    }

    pub fn skip_tags(self, input: &mut &[u8]) -> Result<(), WireError> {
        if self.flexible {
            for _ in 0..get_unsigned(input)? {
                get_unsigned(input)?;
                let length = get_unsigned(input)?;
                take(input, length as usize)?;
            }
        }
        Ok(())
    }

    pub fn put_length(self, out: &mut impl BufMut, length: usize) {
        if self.flexible { put_unsigned(out, length as u64 + 1) } else { out.put_i32(length as i32) }
    }

    pub fn put_string(self, out: &mut impl BufMut, text: &[u8]) {
        if self.flexible {
            self.put_length(out, text.len());
        } else {
            out.put_i16(text.len() as i16);
        }
        out.put_slice(text);
    }

    pub fn put_null_string(self, out: &mut impl BufMut) {
        if self.flexible { out.put_u8(0) } else { out.put_i16(-1) }
    }

    pub fn put_no_tags(self, out: &mut impl BufMut) {
        if self.flexible {
            out.put_u8(0);
        }
    }
}
