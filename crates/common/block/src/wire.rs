//! Varints, and a cursor over bytes that are not trusted.

use crate::error::{BlockError, Result, require};

const TRUNCATED: BlockError = BlockError::Malformed("it ends too early");

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn put_size(out: &mut Vec<u8>, size: usize) {
    put_varint(out, size as u64);
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| BlockError::Malformed("text is not UTF-8"))
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let (&byte, rest) = self.0.split_first().ok_or(TRUNCATED)?;
            self.0 = rest;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                require(shift < 63 || byte <= 1, "a number is too large")?;
                return Ok(value);
            }
        }
        Err(BlockError::Malformed("a number is too large"))
    }

    /// A count or a length. It is under 2^30, so adding one to a checked total cannot overflow.
    #[inline]
    pub fn size(&mut self) -> Result<usize> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(usize::from(*byte));
        }
        let size = self.varint()?;
        require(size < 1 << 30, "a size is too large")?;
        Ok(size as usize)
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(TRUNCATED)
    }

    /// Reads `count` lengths and the bytes that they divide, which must be all that is left.
    /// Leaves in `bounds` the start of each piece, and the end of the last.
    pub fn pieces(mut self, count: usize, bounds: &mut Vec<u32>) -> Result<&'a [u8]> {
        bounds.clear();
        bounds.reserve(count + 1);
        bounds.push(0);
        let mut end = 0;
        if let Some(short) = self.0.get(..count).filter(|lengths| lengths.is_ascii()) {
            // Each length is one byte.
            bounds.extend(short.iter().map(|&length| {
                end += u64::from(length);
                end as u32
            }));
            self.take(count)?;
        }
        while bounds.len() <= count {
            end += self.size()? as u64;
            bounds.push(end as u32);
        }
        require(end == self.0.len() as u64, "lengths do not add up to their section")?;
        Ok(self.0)
    }

    /// As [`Reader::pieces`], where each piece must be UTF-8.
    pub fn texts(self, count: usize, bounds: &mut Vec<u32>) -> Result<&'a str> {
        let text = utf8(self.pieces(count, bounds)?)?;
        let whole = text.is_ascii() || bounds.iter().all(|&at| text.is_char_boundary(at as usize));
        require(whole, "a value ends inside a character")?;
        Ok(text)
    }

    pub fn finish(self) -> Result<()> {
        require(self.0.is_empty(), "bytes are left over")
    }
}
