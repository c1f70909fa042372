//! The stated limits that [`Config`](crate::Config) does not set.

pub const DATABASES: usize = 16;
/// In one request, with the command's name.
pub const ARGUMENTS: usize = 1 << 20;
/// Well above the largest value, so that one which is a little too large costs an error and not the connection.
pub const ARGUMENT_BYTES: usize = 8 << 20;
/// An inline command, or a line that gives a length.
pub const LINE_BYTES: usize = 64 << 10;
/// The values in one reply to `MGET`.
pub const MGET_BYTES: usize = 32 << 20;
/// The replies of one transaction, which are held until it has committed.
pub const TRANSACTION_REPLY_BYTES: usize = 128 << 20;
/// Of a database that `KEYS` walks.
pub const LISTED_KEYS: usize = 1_000_000;
/// The names in one reply to `KEYS`, each with 48 bytes more.
pub const KEYS_BYTES: usize = 32 << 20;
/// On one connection.
pub const WATCHED_KEYS: usize = 10_000;
pub const PATTERN_BYTES: usize = 1_024;
/// A client's name, or that of its library.
pub const NAME_BYTES: usize = 1_024;
/// The latest cursors of `SCAN` that a process remembers.
pub const CURSORS: usize = 32_768;
