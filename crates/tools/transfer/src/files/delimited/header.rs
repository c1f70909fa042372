//! The names of a delimited file's columns, and what they show about its values.

use std::collections::HashSet;

use crate::files::delimited::records::{Padding, Records};
use crate::files::formula;
use crate::files::row::{BadRow, excerpt};

pub(super) struct Header {
    pub columns: Vec<Column>,
    /// Whether unskew wrote the file, and put apostrophes before formulas.
    pub has_apostrophes: bool,
}

pub(super) struct Column {
    pub name: String,
    /// A column without a name is called by its number, and counts only where it holds something.
    pub unnamed: bool,
}

impl Header {
    pub fn numbered(width: usize) -> Self {
        let columns = (1..=width).map(|number| Column { name: number.to_string(), unnamed: false });
        Self { columns: columns.collect(), has_apostrophes: false }
    }

    /// From the current record.
    pub fn read(records: &Records) -> Result<Self, BadRow> {
        let has_apostrophes = marker(records).is_some();
        let mut columns = Vec::new();
        let mut seen = HashSet::new();
        for column in 0..records.width() {
            let written = records.value(column).map_err(|problem| BadRow::in_column(column + 1, problem))?;
            let name = written.trim();
            let name = if has_apostrophes { formula::unescape(name.into()) } else { name.into() };
            let unnamed = name.is_empty() || formula::is_marker(written.as_bytes());
            let name = if unnamed { format!("column {}", column + 1) } else { name.into_owned() };
            if !seen.insert(name.clone()) {
                return Err(BadRow::new(format_args!("two columns are named {}", excerpt(&name))));
            }
            columns.push(Column { name, unnamed });
        }
        Ok(Self { columns, has_apostrophes })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// Spaces are layout if the header has one after each delimiter. Where only some names have any, they may be.
    pub fn padding(&self, records: &Records) -> Padding {
        let width = self.columns.len();
        let spaces: Vec<_> = (0..width).map(|column| records.spaces_around(column)).collect();
        // In a file of unskew's, other names may have spaces of their own.
        if let Some(marker) = marker(records) {
            return Padding::uniform(width, spaces[marker].contains(&true));
        }
        let named = |column: &usize| !self.columns[*column].unnamed;
        let mut later = (1..width).filter(named).peekable();
        if later.peek().is_some() && later.all(|column| spaces[column][0]) {
            return Padding::uniform(width, true);
        }
        let columns = (0..width).map(|column| named(&column) && spaces[column].contains(&true));
        Padding { columns: columns.collect(), is_certain: false }
    }
}

fn marker(records: &Records) -> Option<usize> {
    (0..records.width()).find(|column| formula::is_marker(records.written(*column)))
}
