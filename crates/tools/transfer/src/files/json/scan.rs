//! The tokens of JSON, which show where a value ends. Whether it is valid is left to `serde_json`.

use std::ops::Range;

const PUNCTUATION: &[u8] = b"{}[],:";

/// Each string, bare word and punctuation mark. A string that is left open ends with its line.
pub(super) fn tokens(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = bytes.len() - bytes[at..].trim_ascii_start().len();
        let is_in_word =
            |byte: &&u8| !byte.is_ascii_whitespace() && !PUNCTUATION.contains(byte) && **byte != b'"';
        at = match bytes.get(start)? {
            b'"' => string_end(bytes, start + 1),
            _ => start + bytes[start..].iter().take_while(is_in_word).count().max(1),
        };
        Some(start..at)
    })
}

fn string_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at += match bytes[at..] {
            [] | [b'\r' | b'\n', ..] => return at,
            [b'"', ..] => return at + 1,
            [b'\\', b'"' | b'\\', ..] => 2,
            _ => 1,
        };
    }
}

/// The length of the value at the start of `bytes`, if all of it is there.
pub(super) fn value_length(bytes: &[u8]) -> Option<usize> {
    let mut depth = 0;
    tokens(bytes).find_map(|token| {
        match bytes[token.start] {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ if token.end == bytes.len() => return None,
            _ => {}
        }
        (depth <= 0).then_some(token.end)
    })
}

/// Like [`value_length`], but an object that is written on one line and cut short ends with that line, so that it takes
/// no later row with it. An object goes on over a line if it has only its brace on the first, or if the next line is
/// indented or begins as no row does.
pub(super) fn row_length(bytes: &[u8], is_last: bool) -> Option<usize> {
    let end = bytes.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(bytes.len());
    let (first, rest) = bytes.split_at(end);
    let is_cut = || {
        let next = rest.iter().find(|byte| !b"\r\n".contains(byte));
        first.trim_ascii() != b"{" && next.map_or(is_last, |next| !b" \t\",}]".contains(next))
    };
    value_length(first)
        .or_else(|| is_cut().then_some(end))
        .or_else(|| value_length(bytes))
        .or(is_last.then_some(bytes.len()))
}

/// The value without the white space between its tokens.
pub(super) fn compact(value: &str) -> String {
    tokens(value.as_bytes()).map(|token| &value[token]).collect()
}

/// The path of a list whose objects have one of these keys. The value may be cut short.
pub(super) fn list_with(value: &[u8], keys: &[&str]) -> Option<String> {
    // For each open list, `None`, and for each open object, its latest key.
    let mut open: Vec<Option<&[u8]>> = Vec::new();
    let mut previous: &[u8] = b"";
    for token in tokens(value).map(|token| &value[token]) {
        match (token, previous) {
            (b"{", _) => open.push(Some(b"")),
            (b"[", _) => open.push(None),
            (b"}" | b"]", _) => open.truncate(open.len().saturating_sub(1)),
            (b":", [b'"', key @ .., b'"']) => {
                *open.last_mut()? = Some(key);
                if matches!(open[..], [_, .., None, _]) && keys.iter().any(|wanted| wanted.as_bytes() == key)
                {
                    let path: Vec<_> = open[..open.len() - 1].iter().flatten().copied().collect();
                    return Some(String::from_utf8_lossy(&path.join(&b'.')).into_owned());
                }
            }
            _ => {}
        }
        previous = token;
    }
    None
}
