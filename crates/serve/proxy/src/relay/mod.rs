//! Passes messages between each client and its database node.

mod call;
mod link;

pub use call::{Call, Context, Layer, Lost, PassThrough, Role};
