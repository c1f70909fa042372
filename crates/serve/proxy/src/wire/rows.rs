//! Rows and the description of their columns.

use bytes::BufMut;

use super::{Cursor, Malformed, Put};

pub(super) const ONE_TABLE: i32 = 0x01;
const MORE_PAGES: i32 = 0x02;
const NO_METADATA: i32 = 0x04;
const METADATA_CHANGED: i32 = 0x08;
/// Bounds the recursion over nested types.
const DEEPEST_TYPE: usize = 64;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub metadata: Metadata<'a>,
    pub count: usize,
    /// Row after row, a `[bytes]` for each column.
    pub cells: &'a [u8],
}

#[derive(Clone, Copy, Default)]
pub struct Metadata<'a> {
    pub column_count: usize,
    /// Present if there are more pages.
    pub paging_state: Option<&'a [u8]>,
    /// Present in version 5 if the client's result metadata id is out of date.
    pub new_metadata_id: Option<&'a [u8]>,
    /// Whether `specs` names the table once, and not for each column.
    pub one_table: bool,
    /// The encoded columns. Empty if the client asked to skip them.
    pub specs: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column<'a> {
    pub keyspace: &'a str,
    pub table: &'a str,
    pub name: &'a str,
    pub kind: ColumnType<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnType<'a> {
    /// The specification's number, such as 0x0002 for `bigint`.
    pub id: u16,
    /// What follows the number for a custom type, a collection, a tuple or a user's type.
    pub parameters: &'a [u8],
}

impl<'a> Rows<'a> {
    /// Each row, still encoded. [`Cursor::bytes`] reads its cells.
    pub fn iter(&self) -> impl Iterator<Item = Result<&'a [u8], Malformed>> + use<'a> {
        let columns = self.metadata.column_count;
        let mut cells = Cursor(self.cells);
        // Every cell takes room, so a count that is too high ends in an error and not in a long loop.
        let count = self.count.min(self.cells.len() + 1);
        (0..count).map(move |_| cells.span(|row| (0..columns).try_for_each(|_| row.bytes().map(drop))))
    }
}

impl<'a> Metadata<'a> {
    pub(super) fn parse(body: &mut Cursor<'a>) -> Result<Self, Malformed> {
        let bits = body.int()?;
        let has = |flag| bits & flag != 0;
        let column_count = body.count()?;
        let paging_state = body.when(has(MORE_PAGES), Cursor::bytes)?.flatten();
        let new_metadata_id = body.when(has(METADATA_CHANGED), Cursor::short_bytes)?;
        let one_table = has(ONE_TABLE);
        let specs = match has(NO_METADATA) {
            true => &[],
            false => body.span(|body| read_columns(body, column_count, one_table, drop))?,
        };
        Ok(Self { column_count, paging_state, new_metadata_id, one_table, specs })
    }

    /// Empty if the client asked to skip them.
    pub fn columns(&self) -> Vec<Column<'a>> {
        let mut columns = Vec::new();
        let keep = |column| columns.push(column);
        read_columns(&mut Cursor(self.specs), self.column_count, self.one_table, keep).ok();
        columns
    }

    pub fn encode(&self, body: &mut Vec<u8>) {
        let present = [
            (ONE_TABLE, self.one_table && !self.specs.is_empty()),
            (MORE_PAGES, self.paging_state.is_some()),
            (NO_METADATA, self.specs.is_empty()),
            (METADATA_CHANGED, self.new_metadata_id.is_some()),
        ];
        body.put_i32(present.into_iter().filter(|(_, present)| *present).map(|(flag, _)| flag).sum());
        body.put_i32(self.column_count as i32);
        self.paging_state.inspect(|state| body.put_cell(Some(state)));
        self.new_metadata_id.inspect(|id| body.put_short_bytes(id));
        body.put_slice(self.specs);
    }
}

pub(super) fn read_columns<'a>(
    body: &mut Cursor<'a>,
    count: usize,
    one_table: bool,
    mut each: impl FnMut(Column<'a>),
) -> Result<(), Malformed> {
    let read_table = |body: &mut Cursor<'a>| Ok((body.string()?, body.string()?));
    let shared = body.when(one_table, read_table)?;
    for _ in 0..count {
        let (keyspace, table) = shared.map_or_else(|| read_table(body), Ok)?;
        each(Column { keyspace, table, name: body.string()?, kind: ColumnType::parse(body)? });
    }
    Ok(())
}

impl<'a> ColumnType<'a> {
    pub fn parse(body: &mut Cursor<'a>) -> Result<Self, Malformed> {
        let id = body.short()?;
        Ok(Self { id, parameters: body.span(|body| skip_parameters(body, id, DEEPEST_TYPE))? })
    }
}

fn skip_parameters(body: &mut Cursor, id: u16, depth: usize) -> Result<(), Malformed> {
    const CUSTOM: u16 = 0x00;
    const LIST: u16 = 0x20;
    const MAP: u16 = 0x21;
    const SET: u16 = 0x22;
    const USER_TYPE: u16 = 0x30;
    const TUPLE: u16 = 0x31;
    let inner_types = match id {
        CUSTOM => return body.short_bytes().map(drop),
        LIST | SET => 1,
        MAP => 2,
        USER_TYPE => body.short_bytes().and_then(|_| body.short_bytes()).and_then(|_| body.short())?,
        TUPLE => body.short()?,
        _ => 0,
    };
    (0..inner_types).try_for_each(|_| {
        body.when(id == USER_TYPE, Cursor::short_bytes)?;
        let inner = body.short()?;
        skip_parameters(body, inner, depth.checked_sub(1).ok_or(Malformed)?)
    })
}
