//! Keeps a spreadsheet from running the text of a CSV file as a formula, in a way that can be undone.
//!
//! A spreadsheet may split the file at semicolons, tabs or bars, and then does not honour the quotes of a
//! comma-separated field. So a cell can begin after any of those or a line's end, also in the middle of a value. Each
//! such place that a formula follows gets an apostrophe. Apostrophes that are there already are looked past, so that
//! one more is added and one is always taken off again.

use std::borrow::Cow;

/// The name of an empty last column, which says that the file has such apostrophes, by version 1 of these rules.
pub(super) const MARKER: &str = "unskewEscapedV1";

const ENDS_OF_CELLS: [char; 6] = [',', ';', '\t', '|', '\n', '\r'];
const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Also as somebody who tidies a header would spell it.
pub(super) fn is_marker(name: &[u8]) -> bool {
    let letters = name.iter().filter(|byte| !b" _-".contains(byte)).map(u8::to_ascii_lowercase);
    letters.eq(MARKER.bytes().map(|byte| byte.to_ascii_lowercase()))
}

/// A signed number is left alone, unless it `is_first` in its row: there another delimiter would join it to the rest.
pub(super) fn escape(field: &str, is_first: bool) -> Cow<'_, str> {
    let places = places(field);
    if places.is_empty() || !is_first && field.parse::<f64>().is_ok_and(f64::is_finite) {
        return field.into();
    }
    pieces(field, &places).collect::<Vec<_>>().join("'").into()
}

pub(super) fn unescape(field: Cow<'_, str>) -> Cow<'_, str> {
    if !field.contains('\'') {
        return field;
    }
    let places = places(&field);
    let mut pieces = pieces(&field, &places);
    let first = pieces.next();
    let rest = pieces.map(|piece| piece.strip_prefix('\'').unwrap_or(piece));
    first.into_iter().chain(rest).collect::<String>().into()
}

/// Where a cell can begin that would be a formula, in order.
fn places(field: &str) -> Vec<usize> {
    let mut places = Vec::new();
    let mut formula_follows = false;
    for (at, character) in field.char_indices().rev() {
        if formula_follows && ENDS_OF_CELLS.contains(&character) {
            places.push(at + 1);
        }
        let is_passed_over = character.is_whitespace() || character.is_control() || "\"'".contains(character);
        formula_follows = SIGNS.contains(&character) || formula_follows && is_passed_over;
    }
    if formula_follows || field.trim_start_matches('\'').starts_with(['\t', '\r']) {
        places.push(0);
    }
    places.reverse();
    places
}

/// The field, cut at each place.
fn pieces<'a>(field: &'a str, places: &[usize]) -> impl Iterator<Item = &'a str> {
    let starts = [0].into_iter().chain(places.iter().copied());
    let ends = places.iter().copied().chain([field.len()]);
    starts.zip(ends).map(|(start, end)| &field[start..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay() {
        for field in ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\tx", " =1", "\0=1", "＝1", "-inf", "'=1", "\"=1"]
        {
            assert_eq!(escape(field, false), format!("'{field}"));
        }
        for field in ["-1.5", "+3", "-1e5", "a=b", "", "'a", "a; b", "a - b"] {
            assert_eq!(escape(field, false), field);
        }
        assert_eq!(escape("-1.5", true), "'-1.5");
        assert_eq!(escape("x;=1+1;y|\"@a\n-2", false), "x;'=1+1;y|'\"@a\n'-2");
    }
}
