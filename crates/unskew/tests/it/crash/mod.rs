//! What is acknowledged stays: through `kill -9`, a full disk, and a second process on the same folder.
//!
//! The tests in this file run on either store. Those of its modules are about the embedded engine, and need `strace`.

mod changes;
mod folder;
mod full_disk;
mod kills;
mod ledger;
mod syncs;

use std::cell::Cell;

use futures::future::join_all;
use rustix::process::Signal;
use unskew_client::Encoding;
use unskew_client::v1::SplitState;

use crate::support::{Model, Seen, Site, content, eventually};

#[tokio::test]
async fn a_kill_during_writes_loses_nothing_acknowledged() {
    let site = Site::new().await;
    let mut server = site.serve().await;
    let mut all = Model::new(&server.create(""));
    for round in 0..3 {
        let acknowledged = Cell::new(0);
        let write_until_killed = async |writer: u64| {
            let mut model = Model::new(&all.namespace);
            for batch in 0.. {
                let event = |n: u64| ((n as i64, format!("{round}-{writer}-{batch}")), content(n + batch));
                if model.write(&server.client, &(0..20).map(event).collect::<Vec<_>>()).await.is_err() {
                    break;
                }
                acknowledged.set(acknowledged.get() + 1);
            }
            model
        };
        let kill = async {
            eventually("writes", async || (acknowledged.get() >= 40).then_some(())).await;
            server.signal(Signal::KILL);
        };
        let (models, ()) = tokio::join!(join_all((0..4).map(write_until_killed)), kill);
        all.events.extend(models.into_iter().flat_map(|model| model.events));

        drop(server);
        server = site.serve().await;
        let mut seen = Seen::scan(&server.client, all.request(), Encoding::Plain).await.unwrap();
        // A write that was cut off may be there too.
        seen.events.retain(|(key, _)| all.events.contains_key(key));
        seen.assert_is(all.events.iter(), &format!("after kill {round}"));
    }
}

#[tokio::test]
async fn a_kill_during_a_split_loses_nothing_and_the_split_finishes() {
    let site = Site::new().await;
    let server = site.serve_at_duty("0.05").await;
    let namespace = server.create("");
    let mut model = Model::load(&server.client, &namespace, 12_000, 0..86_400_000_000).await;
    server.run(&format!("splits start {namespace} wide")).text();
    server.catch_phase(&namespace, SplitState::Splitting).await;
    model.write(&server.client, &[(model.key(5), content(1))]).await.unwrap();
    model.delete(&server.client, &model.key(11_000)).await.unwrap();
    server.end_with(Signal::KILL).await;

    let server = site.serve().await;
    model.check(&server.client).await;
    server.published(&namespace).await;
    model.check_blocks(&server.client).await;
    server.run(&format!("verify {namespace}")).prints("no faults");
}
