//! Tests of the real binary, on the store that `UNSKEW_TEST_STORE` chooses.
//!
//! Those that need two servers on one store are ignored by default; `cargo xtask test-cassandra` runs them.

#![cfg(test)]

mod api;
mod bad_input;
mod commands;
mod crash;
mod import;
mod read;
mod sizing;
mod split;
mod support;
mod two_servers;
