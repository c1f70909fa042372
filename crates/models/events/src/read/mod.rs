//! Reads. A `cursor` turns a span of a series into chunks, from the rows and from the copies of split buckets, and
//! fetches ahead as far as is worth it. A `reader` cuts the chunks into pages, and `aggregate` counts them.

mod aggregate;
mod chunk;
mod cursor;
mod erased;
mod filter;
mod get;
mod held;
mod packed;
mod page;
mod reader;
mod request;
mod series;
mod steps;
mod token;

pub(crate) use aggregate::aggregate;
pub use aggregate::{Aggregate, AggregateRequest};
pub use chunk::Stats;
pub(crate) use erased::{erased_among, is_erased};
pub use filter::{Filter, Interval};
pub(crate) use get::get;
pub use packed::PackedSink;
pub use page::{PageEnd, PageSink};
pub(crate) use reader::Paging;
pub use reader::Reader;
pub use request::{ReadRequest, Selection};
pub use series::SeriesPage;
pub(crate) use series::list_series;
pub(crate) use token::{Fingerprint, Token};
