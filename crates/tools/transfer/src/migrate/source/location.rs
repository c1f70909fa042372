//! Where a table is: `cql://HOST[:PORT][,HOST...]/KEYSPACE/TABLE[?OPTION=VALUE&...]`.

use std::str::FromStr;

use anyhow::{Error, Result, anyhow, bail};
use unskew_store::{CqlLocation, Location};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableLocation {
    pub cluster: CqlLocation,
    /// As the user wrote it.
    pub table: String,
}

impl FromStr for TableLocation {
    type Err = Error;

    /// An error never repeats the URL, which may hold a password by mistake.
    fn from_str(url: &str) -> Result<Self> {
        let (address, options) = url.split_once('?').unwrap_or((url, ""));
        let parts: Vec<_> = address.strip_prefix("cql://").unwrap_or_default().split('/').collect();
        let [hosts, keyspace, table] = parts[..] else { bail!("name a table as cql://HOST/KEYSPACE/TABLE") };
        match format!("cql://{hosts}/{keyspace}?{options}").parse() {
            Ok(Location::Cql(cluster)) if !table.is_empty() => Ok(Self { cluster, table: table.into() }),
            Ok(_) => bail!("name a table as cql://HOST/KEYSPACE/TABLE"),
            Err(error) => Err(anyhow!("the table's URL: {}", error.message.trim_start_matches("store: "))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_taken_out_and_the_rest_is_a_store_s_location() {
        let location: TableLocation = "cql://a,b:1/Shop/Orders?dc=us/east".parse().unwrap();
        assert_eq!((&*location.cluster.keyspace, &*location.table), ("Shop", "Orders"));
        assert_eq!(location.cluster.dc.as_deref(), Some("us/east"));
        for url in ["cql://a/ks", "cql://a/ks/", "cql://a/ks/t/u", "a/ks/t"] {
            assert!(
                url.parse::<TableLocation>().unwrap_err().to_string().contains("KEYSPACE/TABLE"),
                "{url}"
            );
        }
        assert!("cql://a/ks/t?x=1".parse::<TableLocation>().unwrap_err().to_string().contains("\"x\""));
    }
}
