//! Cutting work into writes of a bounded size.

/// How many of the first items, which have these sizes, fit in `most_bytes`. The first always does.
pub(crate) fn fitting(sizes: impl Iterator<Item = usize>, most_bytes: usize) -> usize {
    let mut bytes = 0;
    let fits = |size: &usize| {
        bytes += size;
        bytes <= most_bytes
    };
    sizes.take_while(fits).count().max(1)
}
