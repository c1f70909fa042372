//! The real store that tests run on.

use std::sync::Arc;

use tempfile::TempDir;
use unskew_base::Env;

use crate::{Location, Store};

const VARIABLE: &str = "UNSKEW_TEST_STORE";

/// The keyspace that `UNSKEW_TEST_STORE` names, which tests share, or else the embedded engine in a new folder.
///
/// It panics where the store cannot be used, so that no test passes for want of its database.
pub struct TestStore {
    location: Location,
    _folder: Option<TempDir>,
}

impl TestStore {
    pub async fn new() -> Self {
        let Some(url) = std::env::var(VARIABLE).ok().filter(|url| !url.is_empty()) else {
            return Self::embedded();
        };
        match url.parse() {
            Ok(location @ Location::Cql(_)) => Self { location, _folder: None },
            Ok(Location::Embedded(_)) => panic!("{VARIABLE} must be unset or a cql:// URL"),
            Err(error) => panic!("{VARIABLE}: {error}"),
        }
    }

    /// The embedded engine, whatever the variable says.
    pub fn embedded() -> Self {
        let folder = TempDir::with_prefix("unskew-").expect("a temporary folder can be made");
        Self { location: Location::Embedded(folder.path().into()), _folder: Some(folder) }
    }

    pub fn location(&self) -> Location {
        self.location.clone()
    }

    /// Opens a new handle. An embedded store has one at a time: close or drop the last one first.
    pub async fn open(&self) -> Arc<dyn Store> {
        let opened = crate::open(&self.location, &Env::system()).await;
        opened.unwrap_or_else(|error| panic!("the test store {} cannot be opened: {error}", self.location))
    }
}

/// `prefix` and 13 more characters of `[a-z0-9_]`: a name that no other test or run uses.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{:012x}", Env::system().random() >> 16)
}
