//! Cuts a run of events out of a block, column by column, without decoding the others.
//!
//! A section has to be inflated whole. But only the run's codes are followed and only its values copied, and no value is
//! hashed, since equal ones already have one number. What is copied is checked by whoever decodes the result.

use std::ops::Range;

use crate::builder::{BlockBuilder, Column};
use crate::decode::{self, Codes};
use crate::error::{Result, require};
use crate::section::{self, Directory, Section};
use crate::wire::Reader;
use crate::{Block, Effort};

pub(crate) fn slice(directory: &Directory<'_>, len: usize, run: Range<usize>) -> Result<Block> {
    let mut builder = BlockBuilder::new();
    let mut bounds = Vec::new();
    let times = decode::times(directory.times, len)?;
    let ids = ByteStrings::of(directory.ids, len)?;
    let payloads = ByteStrings::of(directory.payloads, len)?;
    for event in run.clone() {
        builder.push_bare(times[event], ids.get(event), payloads.get(event));
    }
    for column in &directory.columns {
        builder.add_column(cut(column, len, &run, &mut bounds)?);
    }
    Ok(builder.finish(Effort::Wire))
}

fn cut(
    column: &section::Column<'_>,
    len: usize,
    run: &Range<usize>,
    bounds: &mut Vec<u32>,
) -> Result<Column> {
    let raw = column.section.inflate()?;
    let mut owners = Vec::new();
    let mut reader = Reader(&raw);
    let mut cells = run.clone();
    if column.present < len {
        decode::read_gaps(&mut reader, column.present, len, &mut owners)?;
        let first_from = |event| owners.partition_point(|owner| usize::from(*owner) < event);
        cells = first_from(run.start)..first_from(run.end);
    }
    let codes = Codes::take(&mut reader, column)?;
    let text = reader.pieces(column.values, bounds)?;

    let mut part = Column::with_capacity(column.key, cells.len());
    let mut new_codes = vec![0; column.values + 1];
    let mut seen = codes.new_values_before(cells.start);
    for cell in cells {
        let code = codes.get(cell);
        seen += usize::from(code == 0);
        require(code <= seen && seen <= column.values, "a code names no value")?;
        let number = if code == 0 { seen } else { code };
        let event = owners.get(cell).map_or(cell, |owner| usize::from(*owner)) - run.start;
        match new_codes[number] {
            0 => {
                new_codes[number] =
                    part.push_new(event, &text[bounds[number - 1] as usize..bounds[number] as usize])
            }
            known => part.push_known(event, known),
        }
    }
    Ok(part)
}

/// The ids, or the payloads, which are left out where all are empty.
struct ByteStrings {
    bytes: Vec<u8>,
    bounds: Vec<u32>,
}

impl ByteStrings {
    fn of(section: Section<'_>, len: usize) -> Result<Self> {
        let mut pieces = Self { bytes: Vec::new(), bounds: vec![0; len + 1] };
        if section.raw_len() > 0 {
            pieces.bytes = Reader(&section.inflate()?).pieces(len, &mut pieces.bounds)?.to_vec();
        }
        Ok(pieces)
    }

    fn get(&self, event: usize) -> &[u8] {
        &self.bytes[self.bounds[event] as usize..self.bounds[event + 1] as usize]
    }
}
