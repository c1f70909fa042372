//! Tells ScyllaDB from Cassandra. It claims to be Cassandra 3.0.8, and has tables of its own that give it away.

use super::Cql;
use crate::{Result, StoreError};

/// Before this, a read repair ends a query that takes one row of each partition, as if there were no more.
const FIRST_WHOLE_LISTINGS: [u32; 3] = [2025, 1, 2];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    Cassandra,
    /// With its version, if the role may read it.
    Scylla(Option<String>),
}

impl Server {
    pub fn check_listings(&self) -> Result<()> {
        match self {
            Self::Scylla(Some(version)) if scylla_cuts_listings_short(version) => {
                Err(StoreError::Refused(format!(
                    "ScyllaDB {version} can leave partitions out of a listing with no error; use 2025.1.2 or later"
                )))
            }
            _ => Ok(()),
        }
    }
}

/// Whether a version of ScyllaDB, such as `6.2.3-0.20250119.bff9ddde1283`, can leave live partitions out of a listing.
pub fn scylla_cuts_listings_short(version: &str) -> bool {
    let numbers: Vec<u32> =
        version.split(['.', '-', '~']).map_while(|part| part.parse().ok()).take(3).collect();
    numbers.len() == 3 && numbers[..] < FIRST_WHOLE_LISTINGS[..]
}

impl Cql {
    pub(super) async fn identify(&self) -> Result<Server> {
        let select = "SELECT table_name FROM system_schema.tables \
                      WHERE keyspace_name = 'system_schema' AND table_name = 'scylla_tables'";
        if self.ask_a_node::<(String,)>(select, ()).await?.is_none() {
            return Ok(Server::Cassandra);
        }
        match self.ask_a_node::<(String,)>("SELECT version FROM system.versions", ()).await {
            Ok(row) => Ok(Server::Scylla(row.map(|(version,)| version))),
            Err(StoreError::Refused(_) | StoreError::MissingTable(_)) => Ok(Server::Scylla(None)),
            Err(error) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scylla_that_loses_partitions_lists_none() {
        let lists = |version: &str| Server::Scylla(Some(version.into())).check_listings().is_ok();
        for version in ["5.4.9", "6.2.3-0.20250119.bff9ddde1283", "2024.2.11", "2025.1.1-0.20250407"] {
            assert!(!lists(version), "{version}");
        }
        for version in ["2025.1.2-0.20250422", "2025.1.10", "2025.2.0~rc1", "2026.1.0", "unknown"] {
            assert!(lists(version), "{version}");
        }
    }
}
