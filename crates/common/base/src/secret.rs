//! Passwords and tokens. They come from a file or the environment, and have no form in which they could be logged.

use std::fmt::{self, Debug, Display};
use std::io::Read;
use std::path::PathBuf;

use crate::{Error, Result};

const MAX_BYTES: u64 = 4_096;

#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(***)")
    }
}

/// Where a secret is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    File(PathBuf),
    Variable(String),
}

impl SecretSource {
    /// The file if one is given, and otherwise the variable if that is set.
    pub fn file_or(file: Option<PathBuf>, variable: &str) -> Option<Self> {
        file.map(Self::File).or_else(|| std::env::var_os(variable).map(|_| Self::Variable(variable.into())))
    }

    /// A byte-order mark and the end of the line are no part of it.
    pub fn load(&self) -> Result<Secret> {
        let text = self.read().map_err(|problem| Error::invalid(self, problem))?;
        Error::at_most(self, text.len(), MAX_BYTES as usize, "bytes or more")?;
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(Error::invalid(self, "is empty")),
            secret => Ok(Secret::new(secret)),
        }
    }

    /// The secrets of a token, one on each line.
    pub fn load_each(&self) -> Result<Vec<Secret>> {
        let all = self.load()?;
        Ok(all.expose().lines().filter(|line| !line.is_empty()).map(Secret::new).collect())
    }

    fn read(&self) -> Result<String, String> {
        match self {
            Self::File(path) => std::fs::File::open(path)
                .and_then(|file| std::io::read_to_string(file.take(MAX_BYTES + 1)))
                .map_err(|error| format!("cannot be read: {error}")),
            Self::Variable(name) => {
                std::env::var_os(name).ok_or("is not set")?.into_string().map_err(|_| "is not UTF-8".into())
            }
        }
    }
}

impl Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the secret's file {}", path.display()),
            Self::Variable(name) => write!(f, "the variable {name}"),
        }
    }
}
