//! What a statement reads or writes.
//!
//! This is no full grammar. It follows the clauses of `SELECT`, `INSERT`, `UPDATE`, `DELETE` and batches, and steps over
//! each expression by its brackets. It does not judge whether a statement is valid: the database does. Every span is a
//! range of bytes in the statement's text.

mod parser;
#[cfg(test)]
mod tests;

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub verb: Verb,
    /// How many values it must be given. 0 for [`Verb::Other`] and [`Verb::Unknown`].
    pub markers: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    Select(Box<Select>),
    /// One write, or those of a batch.
    Write(Vec<Write>),
    /// It reads and writes no partition, as `USE` or `CREATE`.
    Other,
    /// It begins as a read or a write, and goes on in a way that is not understood.
    Unknown,
}

impl Statement {
    pub fn parse(text: &str) -> Self {
        parser::parse(text)
    }
}

/// Names are spelled as in the schema: without quotes, and in lower case if they had none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub keyspace: Option<String>,
    pub table: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Select {
    pub is_json: bool,
    pub is_distinct: bool,
    /// Empty for `*`.
    pub selectors: Vec<Selector>,
    /// All of them, or the `*`.
    pub selectors_span: Range<usize>,
    pub table: TableName,
    pub restrictions: Vec<Restriction>,
    pub has_group_by: bool,
    /// Each column, and whether it descends.
    pub order_by: Vec<(String, bool)>,
    pub per_partition_limit: Option<Term>,
    pub limit: Option<Term>,
    pub allows_filtering: bool,
    /// `ANN OF`, or ScyllaDB's `BYPASS CACHE` or `USING TIMEOUT`.
    pub has_other_clause: bool,
    /// Every function that it calls anywhere, with its keyspace if it names one.
    pub functions: Vec<String>,
}

/// The built-in functions whose result follows from the data alone, but for those to and from blobs.
const DETERMINISTIC: &str = "abs avg cast collection_avg collection_count collection_max collection_min collection_sum \
    count dateof exp from_json fromjson log log10 map_keys map_values max max_timeuuid maxtimeuuid maxwritetime min \
    min_timeuuid mintimeuuid round similarity_cosine similarity_dot_product similarity_euclidean sum to_date to_json \
    to_timestamp to_unix_timestamp todate tojson token totimestamp tounixtimestamp ttl unixtimestampof writetime";

impl Select {
    /// Whether it calls no `now()`, no `uuid()`, no user's function, and nothing else that may differ at each call.
    pub fn is_deterministic(&self) -> bool {
        self.functions.iter().all(|name| {
            let name = name.strip_prefix("system.").unwrap_or(name);
            let from_blob = ["blob_as_", "blobas"].map(|prefix| name.strip_prefix(prefix));
            let to_blob = ["_as_blob", "asblob"].map(|suffix| name.strip_suffix(suffix));
            from_blob.into_iter().chain(to_blob).flatten().any(|other| crate::Native::named(other).is_some())
                || DETERMINISTIC.split(' ').any(|known| known == name)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    /// Where it is a column and nothing more, with or without an alias.
    pub column: Option<String>,
    /// With its alias.
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub table: TableName,
    pub key: Assignments,
}

/// Where a write's key is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assignments {
    /// The `WHERE` clause, or the columns of an `INSERT`, each as equal to its value.
    Columns(Vec<Restriction>),
    /// The object of an `INSERT JSON`.
    Json(Term),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restriction {
    pub subject: Subject,
    pub operator: Operator,
    /// One, but for [`Operator::In`] and [`Operator::Other`].
    pub terms: Vec<Term>,
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Column(String),
    /// As in `(a, b) > (1, 2)`.
    Columns(Vec<String>),
    /// A token, an element of a map, or an index's expression.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `IN (a, b)`.
    In,
    /// `IN ?`, whose one value is a list.
    InList,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub kind: TermKind,
    pub span: Range<usize>,
    /// The positions of the markers in it.
    pub markers: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TermKind {
    /// A marker and nothing more. A name that is used twice takes two places.
    Marker {
        position: usize,
        name: Option<String>,
    },
    /// It has no marker and calls no function. [`Type::from_literal`](crate::Type::from_literal) gives its value.
    Literal,
    Other,
}
