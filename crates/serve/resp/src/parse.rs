//! Bytes to requests: arrays of bulk strings, and inline commands.
//!
//! A request is flat, so there is no nesting to bound. The parser keeps the finished arguments of an unfinished
//! request, and sets no memory aside for what a length merely announces. Each argument is copied, since a slice that
//! ended in a cache would keep the whole buffer alive.

use bytes::Bytes;

use crate::arguments::{natural, parse_integer};
use crate::failure::{Failure, Result};
use crate::inline;
use crate::limits::{ARGUMENT_BYTES, ARGUMENTS, LINE_BYTES};

/// What an argument costs in memory beyond its bytes.
const OVERHEAD: usize = 48;

/// What a request counts for in the limits.
pub fn weight(arguments: &[Bytes]) -> usize {
    arguments.iter().map(|argument| argument.len() + OVERHEAD).sum()
}

pub struct Parser {
    limit: usize,
    arguments: Vec<Bytes>,
    missing: usize,
    weight: usize,
}

impl Parser {
    /// `limit` bounds the weight of a request.
    pub fn new(limit: usize) -> Self {
        Self { limit, arguments: Vec::new(), missing: 0, weight: 0 }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// The weight of the unfinished request.
    pub fn buffered(&self) -> usize {
        self.weight
    }

    /// The next request, which is never empty, or `None` if more input is needed. It moves `input` past what it used.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Vec<Bytes>>> {
        while self.missing > 0 || self.arguments.is_empty() {
            let step = match input.first() {
                None => None,
                Some(_) if self.missing > 0 => self.argument(input)?,
                Some(b'*') => self.count(input)?,
                Some(_) => self.inline(input)?,
            };
            let Some(used) = step else { return Ok(None) };
            *input = &input[used..];
        }
        self.weight = 0;
        Ok(Some(std::mem::take(&mut self.arguments)))
    }

    fn count(&mut self, input: &[u8]) -> Result<Option<usize>> {
        let Some(line) = header(input, "too big mbulk count string")? else { return Ok(None) };
        let count = parse_integer(&line[1..]).filter(|count| *count <= ARGUMENTS as i64);
        self.missing = count.ok_or_else(|| Failure::protocol("invalid multibulk length"))?.max(0) as usize;
        self.arguments.reserve_exact(self.missing.min(16));
        Ok(Some(line.len() + 2))
    }

    fn argument(&mut self, input: &[u8]) -> Result<Option<usize>> {
        let Some(line) = header(input, "too big bulk count string")? else { return Ok(None) };
        let [b'$', digits @ ..] = line else {
            return Err(Failure::protocol(format_args!("expected '$', got '{}'", char::from(input[0]))));
        };
        let length = natural(digits).filter(|length| *length <= ARGUMENT_BYTES as u64);
        let length = length.ok_or_else(|| Failure::protocol("invalid bulk length"))? as usize;
        let start = line.len() + 2;
        let weight = self.weight + length + OVERHEAD;
        if weight > self.limit {
            return Err(Failure::protocol(format_args!(
                "the request is past the limit of {} bytes",
                self.limit
            )));
        }
        // Like Redis, it skips the two bytes after the string without a look.
        let Some(framed) = input.get(start..start + length + 2) else { return Ok(None) };
        self.arguments.push(Bytes::copy_from_slice(&framed[..length]));
        self.missing -= 1;
        self.weight = weight;
        Ok(Some(start + framed.len()))
    }

    fn inline(&mut self, input: &[u8]) -> Result<Option<usize>> {
        let Some(end) = find(input, b'\n', "too big inline request")? else { return Ok(None) };
        self.arguments =
            inline::split(&input[..end]).ok_or_else(|| Failure::protocol("unbalanced quotes in request"))?;
        Ok(Some(end + 1))
    }
}

/// The first line, once both bytes of its ending are there.
fn header<'a>(input: &'a [u8], too_long: &str) -> Result<Option<&'a [u8]>> {
    Ok(find(input, b'\r', too_long)?.filter(|end| end + 1 < input.len()).map(|end| &input[..end]))
}

fn find(input: &[u8], ending: u8, too_long: &str) -> Result<Option<usize>> {
    match input.iter().take(LINE_BYTES + 1).position(|byte| *byte == ending) {
        None if input.len() > LINE_BYTES => Err(Failure::protocol(too_long)),
        found => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// What comes of `bytes`, if they arrive `step` at a time.
    fn parse(bytes: &[u8], step: usize) -> (Vec<Vec<Bytes>>, Option<Failure>) {
        let mut parser = Parser::new(1_000);
        let mut requests = Vec::new();
        let mut buffer = Vec::new();
        for piece in bytes.chunks(step) {
            buffer.extend(piece);
            let mut rest = &buffer[..];
            while let Some(next) = parser.next(&mut rest).transpose() {
                match next {
                    Ok(request) => requests.push(request),
                    Err(failure) => return (requests, Some(failure)),
                }
            }
            assert!(parser.buffered() <= 1_000);
            buffer = rest.to_vec();
        }
        (requests, None)
    }

    fn byte(rng: &mut Rng) -> u8 {
        if rng.u8(..4) == 0 { rng.u8(..) } else { rng.choice(*b"*$\r\n-0199\"'\\x ").unwrap() }
    }

    fn encode(request: &[Bytes]) -> Vec<u8> {
        let bulk =
            |argument: &Bytes| [format!("${}\r\n", argument.len()).as_bytes(), argument, b"\r\n"].concat();
        format!("*{}\r\n", request.len()).bytes().chain(request.iter().flat_map(bulk)).collect()
    }

    #[test]
    fn any_bytes_parse_alike_however_they_are_cut() {
        for seed in unskew_fuzz::seeds(10_000) {
            let rng = &mut seed.rng();
            let argument = |rng: &mut Rng| (0..rng.usize(..12)).map(|_| byte(rng)).collect::<Bytes>();
            let requests: Vec<Vec<_>> =
                (0..3).map(|_| (0..rng.usize(1..4)).map(|_| argument(rng)).collect()).collect();
            let mut bytes: Vec<_> = requests.iter().flat_map(|request| encode(request)).collect();
            assert_eq!(parse(&bytes, rng.usize(1..20)), (requests, None));
            for _ in 0..rng.usize(1..6) {
                let at = rng.usize(..bytes.len());
                bytes.splice(at..at + rng.usize(..2), argument(rng).into_iter().take(rng.usize(..8)));
            }
            let whole = parse(&bytes, bytes.len());
            assert!(whole.0.iter().all(|request| !request.is_empty()));
            assert_eq!(parse(&bytes, rng.usize(1..5)), whole);
        }
    }

    #[test]
    fn memory_follows_the_bytes_that_came_and_not_the_lengths_that_they_announce() {
        let valid =
            ["*2\r\n$3\r\nget\r\n$1\r\na\r\n", "*1048576\r\n$8388608\r\nx", "set a \"\\x41\\n\" 'b'\r\n"];
        for seed in unskew_fuzz::seeds(10_000) {
            let rng = &mut seed.rng();
            let start = unskew_fuzz::pick(rng, &valid);
            let text = unskew_fuzz::mutate_text(rng, start, &["*", "$", "\r\n", "-", "\"", "'", "\\", " "]);
            let mut parser = Parser::new(usize::MAX / 2);
            let mut input = text.as_bytes();
            let memory = allocation_counter::measure(|| while let Ok(Some(_)) = parser.next(&mut input) {});
            assert!(memory.bytes_max <= 1_024 + 64 * text.len() as u64, "{text:?}: {memory:?}");
        }
    }
}
