//! Several columns as one series or id. Files and tables share these rules.

use std::borrow::Cow;

/// The names in a list such as `channel_id,"Odd, name"`, as they are written.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_separator = move |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };
    list.split(is_separator).map(str::trim)
}

/// The name inside double quotes, if it has them.
pub fn unquote(written: &str) -> Option<String> {
    Some(written.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""))
}

/// Joins the parts of a key so that no two lists give one text. A single part is left as it is.
///
/// Applications repeat this in their own writes, so it never changes.
pub fn join(mut parts: Vec<Cow<'_, str>>) -> Cow<'_, str> {
    if parts.len() == 1 {
        return parts.swap_remove(0);
    }
    let escaped = parts.iter().map(|part| part.replace('\\', "\\\\").replace(':', "\\:"));
    escaped.collect::<Vec<_>>().join(":").into()
}
