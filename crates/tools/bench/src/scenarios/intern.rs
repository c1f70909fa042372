//! `intern`: new strings given ids, in calls of 100,000.
//!
//! - `bulk`: on CQL, against one conditional write a string, 64 at a time.
//! - `embedded`: on the embedded engine, synced, against the 150,000 a second that are aimed at.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use unskew_client::v1::{self, create_namespace_request::Kind};

use crate::data::uri;
use crate::report::Report;
use crate::server::{DEFAULTS, Server};
use crate::testbed::Testbed;
use crate::timing::{alternate, in_parallel, seconds};

const BATCH: usize = 100_000;
const DIRECT: usize = 10_000;
const AIM: f64 = 150_000.0;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let mut next = 0;
    let mut new = |count: usize| {
        next += count;
        (next - count..next).map(uri).collect::<Vec<_>>()
    };
    if let Ok(keyspace) = testbed.keyspace() {
        let server = with_namespace(testbed.server(DEFAULTS).await?).await?;
        let direct = Arc::new(keyspace.records().await?);
        report.progress("interning on CQL");
        let rates = alternate(testbed.rounds(5), [true, false], async |is_unskew| {
            if is_unskew {
                return intern(&server, new(testbed.scaled(BATCH))).await;
            }
            let direct = direct.clone();
            let strings = Arc::<[String]>::from(new(testbed.scaled(DIRECT)));
            let count = strings.len();
            let put = move |number: usize| {
                let direct = direct.clone();
                let strings = strings.clone();
                async move { direct.put_new(&strings[number], &number.to_be_bytes()).await }
            };
            Ok(count as f64 / seconds(in_parallel(64, count, put)).await?)
        });
        report.rate("bulk", "strings/s", rates.await?)?;
    }
    report.progress("interning on the embedded engine");
    let server = with_namespace(testbed.embedded_server(DEFAULTS).await?).await?;
    let [rate] =
        alternate(testbed.rounds(10), [()], async |()| intern(&server, new(testbed.scaled(BATCH))).await)
            .await?;
    report.rate("embedded", "strings/s", [rate, AIM])?;
    report.memory(&server)
}

async fn with_namespace(server: Server) -> Result<Server> {
    server.create("uris", Kind::Sets(Default::default())).await.map(|()| server)
}

/// Strings a second.
async fn intern(server: &Server, strings: Vec<String>) -> Result<f64> {
    let count = strings.len();
    let sample = strings[0].clone();
    let mut ids = Vec::new();
    let call = async {
        ids = server
            .client
            .sets()
            .intern(v1::InternRequest { namespace: "uris".into(), strings })
            .await?
            .into_inner()
            .ids;
        Ok(())
    };
    let time = seconds(call).await?;
    ensure!(
        ids.iter().collect::<HashSet<_>>().len() == count,
        "new strings did not all get ids of their own"
    );
    let resolved = server
        .client
        .sets()
        .resolve(v1::ResolveRequest { namespace: "uris".into(), ids: vec![ids[0]] })
        .await?;
    ensure!(resolved.into_inner().strings == [sample], "an id gave another string back");
    Ok(count as f64 / time)
}
