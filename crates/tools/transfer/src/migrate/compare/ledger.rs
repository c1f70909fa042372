//! Finds the namespace's events that no row accounts for, on disk, since neither side need fit in memory.
//!
//! Events' keys and rows' hashes go to temporary files, sharded alike by hash. Then each shard's hashes are loaded,
//! in several passes if they are many, and its keys are checked against them.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use crate::migrate::mapping::Key;

const SHARDS: u64 = 64;
/// 32 MiB.
const HASHES_IN_MEMORY: u64 = 4 << 20;

pub struct Ledger {
    shards: Vec<Shard>,
}

struct Shard {
    events: BufWriter<File>,
    rows: BufWriter<File>,
    row_count: u64,
}

impl Ledger {
    pub fn new() -> io::Result<Self> {
        let file = || tempfile::tempfile().map(BufWriter::new);
        let shard = |_| Ok(Shard { events: file()?, rows: file()?, row_count: 0 });
        Ok(Self { shards: (0..SHARDS).map(shard).collect::<io::Result<_>>()? })
    }

    pub fn add_event(&mut self, key: &Key) -> io::Result<()> {
        Ok(serde_json::to_writer(&mut self.shard(key.hash()).events, key)?)
    }

    pub fn add_row(&mut self, key: &Key) -> io::Result<()> {
        let hash = key.hash();
        let shard = self.shard(hash);
        shard.row_count += 1;
        shard.rows.write_all(&hash.to_le_bytes())
    }

    fn shard(&mut self, hash: u64) -> &mut Shard {
        &mut self.shards[(hash % SHARDS) as usize]
    }

    /// Gives the events without a row to `visit`, at most `batch` at a time.
    pub async fn unmatched(
        self,
        batch: usize,
        visit: impl AsyncFnMut(Vec<Key>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.unmatched_within(HASHES_IN_MEMORY, batch, visit).await
    }

    async fn unmatched_within(
        self,
        hashes_in_memory: u64,
        batch: usize,
        mut visit: impl AsyncFnMut(Vec<Key>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut found = Vec::new();
        for mut shard in self.shards {
            let passes = shard.row_count.div_ceil(hashes_in_memory).max(1);
            for pass in 0..passes {
                let is_due = |hash: u64| hash / SHARDS % passes == pass;
                let hashes = shard.hashes(is_due)?;
                for key in serde_json::Deserializer::from_reader(from_start(&mut shard.events)?).into_iter() {
                    let key: Key = key?;
                    if is_due(key.hash()) && hashes.binary_search(&key.hash()).is_err() {
                        found.push(key);
                    }
                    if found.len() == batch {
                        visit(std::mem::take(&mut found)).await?;
                    }
                }
            }
        }
        if found.is_empty() { Ok(()) } else { visit(found).await }
    }
}

impl Shard {
    fn hashes(&mut self, is_due: impl Fn(u64) -> bool) -> io::Result<Vec<u64>> {
        let mut file = from_start(&mut self.rows)?;
        let mut hashes = Vec::new();
        let mut bytes = [0; 8];
        for _ in 0..self.row_count {
            file.read_exact(&mut bytes)?;
            hashes.extend(Some(u64::from_le_bytes(bytes)).filter(|hash| is_due(*hash)));
        }
        hashes.sort_unstable();
        Ok(hashes)
    }
}

fn from_start(file: &mut BufWriter<File>) -> io::Result<BufReader<&File>> {
    file.rewind()?;
    Ok(BufReader::new(file.get_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_event_without_a_row_is_found_once_in_however_many_passes() {
        let mut ledger = Ledger::new().unwrap();
        for time in 0..3_000 {
            let key = Key { series: "a\n".into(), time, id: String::new() };
            ledger.add_event(&key).unwrap();
            if time % 7 != 0 {
                ledger.add_row(&key).unwrap();
            }
        }
        let mut times = Vec::new();
        let gather = async |keys: Vec<Key>| {
            times.extend(keys.iter().map(|key| key.time));
            Ok(())
        };
        ledger.unmatched_within(10, 50, gather).await.unwrap();
        times.sort_unstable();
        assert_eq!(times, (0..3_000).step_by(7).collect::<Vec<_>>());
    }
}
