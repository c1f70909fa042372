//! Which tables to inspect: `cql://HOST[:PORT][,HOST...][/KEYSPACE[/TABLE]][?OPTION=VALUE&...]`.

use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use scylla::client::session::Session;
use scylla::statement::{Consistency, Statement};
use unskew_store::{CqlLocation, Location};
use unskew_transfer::migrate::{Schema, TableLocation};

use crate::gather::{REGISTERS, is_internal};

const FORM: &str = "name what to inspect as cql://HOST, cql://HOST/KEYSPACE or cql://HOST/KEYSPACE/TABLE";
/// A connection needs the name of a keyspace, which need not exist.
const ANY_KEYSPACE: &str = "unskew";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub(super) cluster: CqlLocation,
    is_whole_cluster: bool,
    /// As the user wrote it.
    table: Option<String>,
}

impl FromStr for Scope {
    type Err = Error;

    /// An error never repeats the URL, which may hold a password by mistake.
    fn from_str(url: &str) -> Result<Self> {
        let (address, options) = url.split_once('?').unwrap_or((url, ""));
        let path = address.strip_prefix("cql://").context(FORM)?;
        ensure!(
            !path.contains('@'),
            "a login does not go before the host; add ?user=NAME&password_file=FILE&tls=true"
        );
        let mut parts = path.trim_end_matches('/').split('/');
        let hosts = parts.next().unwrap_or_default();
        let keyspace = parts.next();
        let table = parts.next().map(String::from);
        ensure!(parts.next().is_none(), FORM);
        match format!("cql://{hosts}/{}?{options}", keyspace.unwrap_or(ANY_KEYSPACE)).parse() {
            Ok(Location::Cql(cluster)) => Ok(Self { cluster, is_whole_cluster: keyspace.is_none(), table }),
            Ok(Location::Embedded(_)) => bail!(FORM),
            Err(error) => Err(anyhow!("the URL: {}", error.message.trim_start_matches("store: "))),
        }
    }
}

impl Scope {
    /// Each table in order of name, with its `gc_grace_seconds`.
    pub(super) async fn tables(&self, session: &Session) -> Result<Vec<(TableLocation, i32)>> {
        let mut tables = list(session).await.context("cannot list the tables")?;
        let wanted = &self.cluster.keyspace;
        if self.is_whole_cluster {
            let stores: Vec<_> =
                tables.iter().filter(|row| row.1 == REGISTERS).map(|row| row.0.clone()).collect();
            tables.retain(|(keyspace, ..)| !stores.contains(keyspace));
        } else {
            tables.retain(|(keyspace, ..)| keyspace == wanted);
            ensure!(!tables.is_empty(), "the keyspace {wanted} does not exist, or has no table");
        }
        if let Some(table) = &self.table {
            let schema = Schema::read(session, &self.locate(wanted.clone(), table.clone())).await?;
            tables.retain(|(_, table, _)| *table == schema.table);
        }
        tables.sort();
        Ok(tables.into_iter().map(|(keyspace, table, grace)| (self.locate(keyspace, table), grace)).collect())
    }

    fn locate(&self, keyspace: String, table: String) -> TableLocation {
        TableLocation { cluster: CqlLocation { keyspace, ..self.cluster.clone() }, table }
    }
}

async fn list(session: &Session) -> Result<Vec<(String, String, i32)>> {
    let mut select =
        Statement::new("SELECT keyspace_name, table_name, gc_grace_seconds FROM system_schema.tables");
    select.set_consistency(Consistency::One);
    let mut tables: Vec<(String, String, i32)> =
        session.query_iter(select, ()).await?.rows_stream()?.try_collect().await?;
    tables.retain(|(keyspace, table, _)| !is_internal(keyspace, table));
    Ok(tables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keyspace_and_the_table_are_optional_and_the_options_are_a_store_s() {
        let scope = |url: &str| url.parse::<Scope>().unwrap();
        assert!(scope("cql://a").is_whole_cluster && scope("cql://a,b:1/").is_whole_cluster);
        let keyspace = scope("cql://a/Shop?user=me&tls_ca=/etc/ca.pem");
        assert_eq!((&*keyspace.cluster.keyspace, keyspace.table), ("Shop", None));
        assert!(keyspace.cluster.security.tls && !keyspace.is_whole_cluster);
        assert_eq!(scope("cql://a/shop/orders").table.as_deref(), Some("orders"));
    }

    #[test]
    fn a_wrong_url_is_refused_and_not_repeated() {
        let urls = ["a/ks", "cql://", "cql://a//t", "cql://a/ks/t/u", "cql://a?user=me", "cql://a/system"];
        for url in urls.into_iter().chain(["cql://me:se/cret@a/ks", "cql://a?password=cret"]) {
            assert!(!url.parse::<Scope>().unwrap_err().to_string().contains("cret"), "{url}");
        }
    }
}
