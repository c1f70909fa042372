//! Why a node cannot stamp changes.

use unskew_base::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockFault {
    NoMajority,
    NoWitness,
    Jumped,
    Stepped,
    WentBack,
    Silent,
    OutOfRange,
}

impl ClockFault {
    pub fn text(self) -> &'static str {
        match self {
            Self::NoMajority => {
                "the database's clocks disagree, or answer slowly, and no majority gives the time"
            }
            Self::NoWitness => {
                "this machine's clock and the database's are over a minute apart, and no third tells which is right"
            }
            Self::Jumped => "the database's clock has jumped by over a minute, and this machine's has not",
            Self::Stepped => "the database's clock has just been set",
            Self::WentBack => {
                "the database's clock has gone back, and has not yet passed the changes already stamped"
            }
            Self::Silent => "the database's clock could not be read for a long time",
            Self::OutOfRange => "the clock is not between late 2023 and 2077",
        }
    }
}

impl From<ClockFault> for Error {
    fn from(fault: ClockFault) -> Self {
        Self::new(ErrorKind::Unavailable, format!("{}; changes are refused meanwhile", fault.text()))
    }
}
