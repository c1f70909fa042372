//! What a query counts for in the [gate](unskew_base::gate). The unit is what a read of a few rows costs the database.

use unskew_base::gate::{Class, Work};

const READ_ROWS: usize = 64;
const WRITTEN_ROWS: usize = 8;
const WRITTEN_BYTES: usize = 16 << 10;
/// Small requests mostly find far fewer rows than they allow.
const SMALL_READ: usize = 2;
/// Paxos takes several rounds.
pub const CONDITIONAL: usize = 2;

/// Of a read of up to so many rows.
pub fn read(rows: usize) -> usize {
    let cost = 1 + rows / READ_ROWS;
    match Work::current().map(|work| work.class()) {
        Some(Class::SmallRead | Class::Write) => cost.min(SMALL_READ + cost / 4),
        // Their rows keep the node busy as well, and small reads would wait behind more of them in the database.
        Some(Class::LargeRead) => 2 * cost,
        _ => cost,
    }
}

pub fn write(rows: usize, bytes: usize) -> usize {
    1 + (rows / WRITTEN_ROWS).max(bytes / WRITTEN_BYTES)
}
