//! Reads a table as a stream of bounded chunks, in an order that one [`Cursor`] can resume.
//!
//! The first chunks of many partitions are read at once, which is all that most partitions have. The later chunks of
//! a wide one follow each other. Reads go from the greatest position down, which is Cassandra's quicker way.

use std::num::{NonZeroU8, NonZeroU32};
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use unskew_base::{Env, RateLimiter, Result};
use unskew_events::relocation::{Packed, Role};
use unskew_store::{Order, Partition, Position, Query, Reach, Row, Scan, Span, Store, StoreError, Table};

use crate::copy::calls::{StoreRetries, retry, spawn};

const CHUNK_BYTES: usize = 1 << 20;
const CHUNK_ROWS: usize = 1_000;
/// CQL pages by rows alone, and a row may have megabytes. So pages start small, and grow while the rows are small.
const FIRST_PAGE_ROWS: usize = 8;
const PAGE_GROWTH: usize = 12;
const PARTITIONS_IN_A_PAGE: usize = 1_000;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many reads are in flight, and how many writes. Each holds a megabyte or two.
    pub parallel: NonZeroU8,
    /// The most rows a second that are read from each store.
    pub rate: Option<NonZeroU32>,
}

/// A whole table, or one partition of a table that namespaces share.
#[derive(Clone)]
pub(super) struct Extent {
    pub table: Table,
    pub partition: Option<Partition>,
    /// Whether a missing table is an error. Otherwise nothing has been stored in it yet.
    pub exists: bool,
    /// What a walk passes over, because it goes as sealed blocks.
    pub packed: Option<(Role, Arc<Packed>)>,
}

/// How far a walk has come: through every partition before this one, and through this one down to `unread_below`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cursor {
    pub partition: Partition,
    /// `None` once the partition is read to its end.
    pub unread_below: Option<Position>,
}

/// Adjacent rows of one partition.
pub(super) struct Chunk {
    pub partition: Partition,
    pub rows: Vec<Row>,
    unread_below: Option<Position>,
}

impl Chunk {
    pub fn cursor(&self) -> Cursor {
        Cursor { partition: self.partition.clone(), unread_below: self.unread_below.clone() }
    }
}

/// Counts rows up to the size of a chunk.
#[derive(Default)]
pub(super) struct RowCount {
    pub rows: usize,
    bytes: usize,
}

impl RowCount {
    pub fn add(&mut self, rows: &[Row]) {
        self.rows += rows.len();
        self.bytes += rows.iter().map(Row::size).sum::<usize>();
    }

    pub fn reaches(&self, most_rows: usize) -> bool {
        self.rows >= most_rows || self.bytes >= CHUNK_BYTES
    }
}

#[derive(Clone)]
pub(super) struct Walker {
    pub store: Arc<dyn Store>,
    pub env: Env,
    pub parallel: usize,
    rate: Option<NonZeroU32>,
}

impl Walker {
    pub fn new(store: Arc<dyn Store>, env: Env, options: &Options) -> Self {
        Self { store, env, parallel: options.parallel.get().into(), rate: options.rate }
    }

    /// Under a throttle a chunk is a tenth of a second's rows, so that the load is even.
    pub fn chunk_rows(&self) -> usize {
        self.rate.map_or(CHUNK_ROWS, |rate| (rate.get() as usize / 10).clamp(1, CHUNK_ROWS))
    }

    pub fn pace(&self) -> RateLimiter {
        RateLimiter::new(&self.env, self.rate)
    }

    /// False for a table that need not exist, and does not.
    pub async fn has_table(&self, extent: &Extent) -> Result<bool> {
        let probe = || async {
            match self.store.partitions(&extent.table, None, 1).await {
                Err(StoreError::MissingTable(_)) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        Ok(extent.exists || retry(&self.env, probe).await?)
    }

    pub fn chunks(&self, extent: &Extent, from: Option<Cursor>) -> BoxStream<'static, Result<Chunk>> {
        let walker = self.clone();
        let table = extent.table.clone();
        let begin = move |(partition, span)| spawn(Reader::new(&walker, &table, partition, span).read());
        let go_on = |reader: Option<Reader>| async {
            let Some(reader) = reader else { return Ok(None) };
            spawn(reader.read()).await.map(Some)
        };
        let firsts = self.spans(extent, from).map_ok(begin).try_buffered(self.parallel);
        let all = firsts
            .map_ok(move |(first, reader)| stream::iter([Ok(first)]).chain(stream::try_unfold(reader, go_on)))
            .try_flatten();
        let pace = Arc::new(self.pace());
        let packed = extent.packed.clone();
        let paced = move |mut chunk: Chunk| {
            if let Some((role, packed)) = &packed {
                chunk.rows.retain(|row| !packed.has_row(*role, &row.position));
            }
            let pace = pace.clone();
            let rows = chunk.rows.len();
            async move {
                pace.wait(rows).await;
                Ok(chunk)
            }
        };
        all.and_then(paced).boxed()
    }

    /// What is left to read after `from`.
    fn spans(&self, extent: &Extent, from: Option<Cursor>) -> BoxStream<'static, Result<(Partition, Span)>> {
        let later = match (&extent.partition, &from) {
            (Some(_), Some(_)) => stream::empty().boxed(),
            (Some(only), None) => stream::iter([Ok(only.clone())]).boxed(),
            (None, _) => self.partitions(&extent.table, from.as_ref().map(|from| from.partition.clone())),
        };
        let packed = extent.packed.clone();
        let later = later.try_filter(move |partition| {
            std::future::ready(
                !packed.as_ref().is_some_and(|(role, packed)| packed.has_partition(*role, partition)),
            )
        });
        let begun =
            from.and_then(|from| Some((from.partition, Span { end: from.unread_below?, ..Span::ALL })));
        stream::iter(begun.map(Ok)).chain(later.map_ok(|partition| (partition, Span::ALL))).boxed()
    }

    fn partitions(&self, table: &Table, after: Option<Partition>) -> BoxStream<'static, Result<Partition>> {
        let walker = self.clone();
        let table = table.clone();
        let next_page = move |unlisted: Option<Option<Partition>>| {
            let Self { store, env, .. } = walker.clone();
            let table = table.clone();
            spawn(async move {
                let Some(after) = unlisted else { return Ok(None) };
                let page =
                    retry(&env, || store.partitions(&table, after.as_ref(), PARTITIONS_IN_A_PAGE)).await?;
                Ok(Some((stream::iter(page.partitions).map(Ok), page.next.map(Some))))
            })
        };
        stream::try_unfold(Some(after), next_page).try_flatten().boxed()
    }
}

struct Reader {
    env: Env,
    scan: Scan,
    partition: Partition,
    page_rows: usize,
    chunk_rows: usize,
    widest: usize,
}

impl Reader {
    fn new(walker: &Walker, table: &Table, partition: Partition, span: Span) -> Self {
        let order = Order::Descending;
        let reach = Reach::Everywhere;
        let chunk_rows = walker.chunk_rows();
        let query = Query { span, order, reach, ..Query::new(table, partition.clone()) };
        let env = walker.env.clone();
        let scan = Scan::new(walker.store.clone(), query);
        Self { env, scan, partition, page_rows: FIRST_PAGE_ROWS.min(chunk_rows), chunk_rows, widest: 1 }
    }

    /// The next chunk, and the reader if there is more.
    async fn read(mut self) -> Result<(Chunk, Option<Self>)> {
        let mut rows = Vec::new();
        let mut count = RowCount::default();
        while !count.reaches(self.chunk_rows)
            && let Some(page) = self.page().await?
        {
            count.add(&page);
            rows.extend(page);
        }
        let unread_below = self.scan.rest().map(|rest| rest.end);
        let chunk = Chunk { partition: self.partition.clone(), rows, unread_below };
        let reader = chunk.unread_below.is_some().then_some(self);
        Ok((chunk, reader))
    }

    async fn page(&mut self) -> Result<Option<Vec<Row>>> {
        self.scan.set_rows(self.page_rows);
        let mut retries = StoreRetries::new(&self.env);
        let page = loop {
            match self.scan.next().await {
                Ok(page) => break page,
                Err(error) => retries.after(error).await?,
            }
        };
        self.widest = page.iter().flatten().map(Row::size).fold(self.widest, usize::max);
        self.page_rows =
            (self.page_rows * PAGE_GROWTH).min(CHUNK_BYTES / self.widest).clamp(1, self.chunk_rows);
        Ok(page)
    }
}
