//! Why bytes could not be read as a block.

use crate::VERSION;

/// Why bytes could not be read as a block.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BlockError {
    #[error("the bytes are not a block")]
    NotABlock,
    #[error("the block has format version {0}, and this build reads version {VERSION}")]
    Version(u32),
    #[error("the block is damaged: its checksum does not match")]
    Checksum,
    /// The checksum matches, so the block was written this way.
    #[error("the block is malformed: {0}")]
    Malformed(&'static str),
    #[error("the block has more than the limit of {limit} {what}")]
    TooLarge { what: &'static str, limit: usize },
}

pub(crate) type Result<T> = std::result::Result<T, BlockError>;

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(BlockError::Malformed(otherwise)) }
}

pub(crate) fn at_most(amount: usize, limit: usize, what: &'static str) -> Result<()> {
    if amount <= limit { Ok(()) } else { Err(BlockError::TooLarge { what, limit }) }
}
