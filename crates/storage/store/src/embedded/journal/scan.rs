//! Finds how much of a journal is whole. fjall's own reader is private, and truncates the file as it goes.
//!
//! A journal of fjall 3 is a run of batches, and then perhaps zeros. Numbers are little-endian.
//!
//! | part of a batch | bytes |
//! |---|---|
//! | start | 1, the number of items (4), the sequence number (8) |
//! | each item | 2, its type, its compression, its keyspace (8), the lengths of its key (2), value (4) and stored value (4), key, stored value |
//! | end | 3, the XXH3 of the items (8), `FJL`, 3 |
//!
//! fjall has one more kind of item, which clears a keyspace. The engine never writes it.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Result, Seek, SeekFrom};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3Default;

const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const TRAILER: [u8; 4] = *b"FJL\x03";
const BUFFER_BYTES: usize = 64 << 10;

/// The whole batches that a journal begins with.
pub struct Extent {
    pub bytes: u64,
    /// One above the sequence number of the last, or 0 where there is none.
    pub next_seqno: u64,
    pub rest: Rest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// Nothing, or zeros.
    Blank,
    Broken,
    /// A whole batch follows the broken one.
    BrokenThenWhole,
    /// A whole batch whose sequence number, which no checksum covers, does not rise. No crash does that.
    OutOfOrder,
}

struct Batch {
    seqno: u64,
    bytes: u64,
}

pub fn extent(path: &Path) -> Result<Extent> {
    let mut journal = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let mut bytes = 0;
    let mut next_seqno = 0;
    while let Some(batch) = whole_batch(&mut journal)? {
        if batch.seqno < next_seqno {
            return Ok(Extent { bytes, next_seqno, rest: Rest::OutOfOrder });
        }
        bytes += batch.bytes;
        next_seqno = batch.seqno.saturating_add(1);
    }
    journal.seek(SeekFrom::Start(bytes))?;
    Ok(Extent { bytes, next_seqno, rest: rest(&mut journal)? })
}

fn rest(journal: &mut impl BufRead) -> Result<Rest> {
    static ZEROS: [u8; BUFFER_BYTES] = [0; BUFFER_BYTES];
    let mut written = Vec::new();
    let mut zeros = 0;
    while let chunk @ [_, ..] = journal.fill_buf()? {
        let length = chunk.len();
        if ZEROS.starts_with(chunk) {
            zeros += length;
        } else {
            written.resize(written.len() + std::mem::take(&mut zeros), 0);
            written.extend_from_slice(chunk);
        }
        journal.consume(length);
    }
    for start in (0..written.len()).filter(|start| written[*start] == START) {
        if whole_batch(&mut &written[start..])?.is_some() {
            return Ok(Rest::BrokenThenWhole);
        }
    }
    Ok(if written.is_empty() { Rest::Blank } else { Rest::Broken })
}

fn whole_batch(journal: &mut impl BufRead) -> Result<Option<Batch>> {
    match batch(journal) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        outcome => outcome,
    }
}

fn batch(journal: &mut impl BufRead) -> Result<Option<Batch>> {
    let start @ [START, ..] = take::<13>(journal)? else { return Ok(None) };
    let mut checksum = Xxh3Default::new();
    let mut bytes = 0;
    for _ in 0..number(&start[1..5]) {
        let item @ [ITEM, ..] = take::<21>(journal)? else { return Ok(None) };
        let length = number(&item[11..13]) + number(&item[17..21]);
        checksum.update(&item);
        hash(&mut journal.by_ref().take(length), &mut checksum)?;
        bytes += item.len() as u64 + length;
    }
    let end @ [END, ..] = take::<13>(journal)? else { return Ok(None) };
    let is_whole = number(&end[1..9]) == checksum.digest() && end[9..] == TRAILER;
    Ok(is_whole
        .then(|| Batch { seqno: number(&start[5..]), bytes: bytes + (start.len() + end.len()) as u64 }))
}

fn take<const N: usize>(journal: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    journal.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Of up to 8 bytes.
fn number(bytes: &[u8]) -> u64 {
    let mut padded = [0; 8];
    padded[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(padded)
}

fn hash(bytes: &mut impl BufRead, checksum: &mut Xxh3Default) -> Result<()> {
    while let chunk @ [_, ..] = bytes.fill_buf()? {
        let length = chunk.len();
        checksum.update(chunk);
        bytes.consume(length);
    }
    Ok(())
}
