//! The commands between `MULTI` and `EXEC`.

use crate::commands::Command;
use crate::failure::{Failure, Result};
use crate::parse::weight;

#[derive(Default)]
pub struct Transaction {
    commands: Vec<Command>,
    weight: usize,
    is_spoilt: bool,
}

impl Transaction {
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// A transaction that passes `limit` is spoilt.
    pub fn push(&mut self, command: Command, limit: usize) -> Result<()> {
        if self.is_spoilt {
            return Ok(());
        }
        self.weight += weight(&command.arguments);
        if self.weight > limit {
            self.spoil();
            return Err(Failure::new(format_args!("the transaction is past the limit of {limit} bytes")));
        }
        self.commands.push(command);
        Ok(())
    }

    /// Makes `EXEC` fail.
    pub fn spoil(&mut self) {
        *self = Self { is_spoilt: true, ..Self::default() };
    }

    pub fn finish(self) -> Result<Vec<Command>> {
        match self.is_spoilt {
            true => Err(Failure::fixed("EXECABORT Transaction discarded because of previous errors.")),
            false => Ok(self.commands),
        }
    }
}
