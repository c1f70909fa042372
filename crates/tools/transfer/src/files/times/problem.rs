//! Why a text is not a time.

pub(super) const FORMS: &str =
    "is not a time; write it as 2024-01-31, 2024-01-31 12:00:00, 2024-01-31T12:00:00.5+01:00 or Unix time";
pub(super) const DAY_OR_MONTH: &str =
    "may have the day or the month first; import it with --date-order dmy or mdy";

/// Continues a sentence that begins with the text.
pub type Problem = &'static str;
