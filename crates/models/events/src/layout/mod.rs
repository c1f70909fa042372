//! Where an event lives: its slice fixes a table and a bucket width, and the directory lists a series' buckets.

mod bucket;
mod directory;
pub(crate) mod markers;
mod rows;
mod slices;
mod tables;

pub(crate) use bucket::{Bucket, BucketId, SizeClass};
pub(crate) use directory::{Directory, relocate_entry};
pub(crate) use rows::{RowScan, Stride};
pub(crate) use slices::{Slice, Slices};
