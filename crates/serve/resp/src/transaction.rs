//! The commands between `MULTI` and `EXEC`.

use crate::commands::Command;
use crate::failure::{Failure, Result};
use crate::parse::weight;

#[derive(Default)]
pub struct Transaction {
    commands: Vec<Command>,
    weight: usize,
    has_failed: bool,
}

impl Transaction {
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// A transaction that passes `limit` fails.
    pub fn push(&mut self, command: Command, limit: usize) -> Result<()> {
        if self.has_failed {
            return Ok(());
        }
        self.weight += weight(&command.arguments);
        if self.weight > limit {
            self.mark_failed();
            return Err(Failure::new(format_args!("the transaction is past the limit of {limit} bytes")));
        }
        self.commands.push(command);
        Ok(())
    }

    /// Makes `EXEC` fail.
    pub fn mark_failed(&mut self) {
        *self = Self { has_failed: true, ..Self::default() };
    }

    pub fn finish(self) -> Result<Vec<Command>> {
        match self.has_failed {
            true => Err(Failure::fixed("EXECABORT Transaction discarded because of previous errors.")),
            false => Ok(self.commands),
        }
    }
}
