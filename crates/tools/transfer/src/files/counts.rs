//! Counts how often each hash has come, exactly, however many there are.
//!
//! Recent hashes are in a map. When that is full, it is written to a temporary file as a sorted run, and runs of like
//! size are merged, so that there are few. A Bloom filter of fixed size spares most new hashes a search of the runs. As
//! it fills, counting gets slower and stays right.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use fastbloom::BloomFilter;

/// Just below a size at which the map would double.
const IN_MEMORY: usize = 900_000;
/// 32 MiB.
const FILTER_BITS: usize = 1 << 28;
const FILTER_HASHES: u32 = 3;
/// How many entries are read at once.
const BLOCK: u64 = 256;

/// A hash, and how often it has come.
type Entry = (u64, u64);

pub struct Counts {
    recent: HashMap<u64, u64, foldhash::fast::RandomState>,
    in_memory: usize,
    /// Oldest and largest first. A later run has the whole count of each of its hashes.
    runs: Vec<Run>,
    /// Of the hashes in the runs.
    filter: Option<BloomFilter>,
}

/// Entries in the order of their hashes.
struct Run {
    file: File,
    length: u64,
}

impl Default for Counts {
    fn default() -> Self {
        Self { recent: HashMap::default(), in_memory: IN_MEMORY, runs: Vec::new(), filter: None }
    }
}

impl Counts {
    /// How often the hash has come, this time included.
    pub fn add(&mut self, hash: u64) -> io::Result<u64> {
        if let Some(count) = self.recent.get_mut(&hash) {
            *count += 1;
            return Ok(*count);
        }
        if self.recent.len() >= self.in_memory {
            self.spill()?;
        }
        let count = self.spilled(hash)? + 1;
        self.recent.insert(hash, count);
        Ok(count)
    }

    fn spilled(&self, hash: u64) -> io::Result<u64> {
        if !self.filter.as_ref().is_some_and(|filter| filter.contains_hash(hash)) {
            return Ok(0);
        }
        self.runs.iter().rev().find_map(|run| run.find(hash).transpose()).unwrap_or(Ok(0))
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut entries: Vec<Entry> = self.recent.drain().collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        let new = || BloomFilter::with_num_bits(FILTER_BITS).seed(&0).hashes(FILTER_HASHES);
        let filter = self.filter.get_or_insert_with(new);
        for (hash, _) in &entries {
            filter.insert_hash(*hash);
        }
        let mut run = Run::write(entries.into_iter().map(Ok))?;
        while let Some(older) = self.runs.pop_if(|older| older.length < 2 * run.length) {
            run = older.merge(&run)?;
        }
        self.runs.push(run);
        Ok(())
    }
}

impl Run {
    fn write(entries: impl Iterator<Item = io::Result<Entry>>) -> io::Result<Self> {
        let mut file = BufWriter::with_capacity(1 << 16, tempfile::tempfile()?);
        let mut length = 0;
        for entry in entries {
            let (hash, count) = entry?;
            file.write_all([hash, count].map(u64::to_le_bytes).as_flattened())?;
            length += 1;
        }
        Ok(Self { file: file.into_inner()?, length })
    }

    fn read(&self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut bytes = vec![0; (end - start) as usize * size_of::<Entry>()];
        (&self.file).seek(SeekFrom::Start(start * size_of::<Entry>() as u64))?;
        (&self.file).read_exact(&mut bytes)?;
        let pairs = bytes.as_chunks().0.as_chunks().0.iter();
        Ok(pairs.map(|&[hash, count]| (u64::from_le_bytes(hash), u64::from_le_bytes(count))).collect())
    }

    /// Hashes are spread evenly, so a hash says about where it is. That takes two or three reads.
    fn find(&self, hash: u64) -> io::Result<Option<u64>> {
        let mut places = 0..self.length;
        let mut hashes = 0..1 << 64;
        while !places.is_empty() {
            let ahead = (u128::from(hash) - hashes.start) * u128::from(places.end - places.start);
            let start =
                places.start + ((ahead / (hashes.end - hashes.start)) as u64).saturating_sub(BLOCK / 2);
            let end = places.end.min(start + BLOCK);
            let block = self.read(start, end)?;
            match block.binary_search_by_key(&hash, |entry| entry.0) {
                Ok(at) => return Ok(Some(block[at].1)),
                Err(0) => (places.end, hashes.end) = (start, block[0].0.into()),
                Err(at) if at == block.len() => (places.start, hashes.start) = (end, block[at - 1].0.into()),
                Err(_) => break,
            }
        }
        Ok(None)
    }

    fn entries(&self) -> impl Iterator<Item = io::Result<Entry>> {
        const STEP: u64 = 16 * BLOCK;
        (0..self.length).step_by(STEP as usize).flat_map(|start| {
            let (block, error) = match self.read(start, self.length.min(start + STEP)) {
                Ok(block) => (block, None),
                Err(error) => (Vec::new(), Some(Err(error))),
            };
            block.into_iter().map(Ok).chain(error)
        })
    }

    fn merge(&self, newer: &Self) -> io::Result<Self> {
        // An error comes first.
        let hash = |entry: &io::Result<Entry>| entry.as_ref().ok().map(|entry| entry.0);
        let mut older = self.entries().peekable();
        let mut newer = newer.entries().peekable();
        Self::write(std::iter::from_fn(|| {
            let Some(next) = newer.peek().map(hash) else { return older.next() };
            older.next_if(|entry| hash(entry) < next).or_else(|| {
                older.next_if(|entry| hash(entry) == next);
                newer.next()
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn counts_stay_exact_when_they_no_longer_fit_in_memory() {
        for seed in unskew_fuzz::seeds(1) {
            let rng = &mut seed.rng();
            let mut counts = Counts { in_memory: 300, ..Counts::default() };
            let mut model = HashMap::new();
            for _ in 0..12_000 {
                // Some hashes lie in a heap at either end, far from where an even spread would put them.
                let hash = match rng.u64(..8_000) {
                    low @ ..700 => low,
                    high @ ..1_400 => u64::MAX - (high - 700),
                    other => xxh3_64(&other.to_le_bytes()),
                };
                let expected = model.entry(hash).and_modify(|count| *count += 1).or_insert(1);
                assert_eq!(counts.add(hash).unwrap(), *expected);
                assert!(counts.recent.len() <= 300 && counts.runs.len() <= 6);
            }
            assert!(
                [700, 1 << 63, u64::MAX - 700]
                    .iter()
                    .all(|hash| counts.runs[0].find(*hash).unwrap().is_none())
            );
        }
    }
}
