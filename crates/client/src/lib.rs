//! The Rust client for unskew.
