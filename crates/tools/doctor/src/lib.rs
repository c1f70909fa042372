//! Checks a Cassandra for what will hurt unskew, and changes nothing.
//!
//! `gather` asks every node and writes down `facts`; a question that fails is a fact too. `judge` turns facts into
//! findings, and touches nothing else. [`inspect`] looks at the user's own tables.

mod facts;
mod finding;
mod gather;
pub mod inspect;
mod judge;

pub use finding::{Finding, Status};
use futures::future::LocalBoxFuture;
use unskew_base::Env;
use unskew_store::CqlLocation;

pub fn examine<'a>(location: &'a CqlLocation, env: &'a Env) -> LocalBoxFuture<'a, Vec<Finding>> {
    Box::pin(async move {
        match gather::gather(location, env).await {
            Ok(facts) => judge::judge(&facts),
            Err(error) => vec![Finding::fault(
                "connection",
                error,
                "Check the URL, and that the database accepts CQL connections from this machine.",
            )],
        }
    })
}
