//! Benchmarks of unskew against direct use of its stores.
