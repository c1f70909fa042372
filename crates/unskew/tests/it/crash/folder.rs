//! One process owns a folder.

use rustix::process::Signal;

use super::changes::{ServerUnderTest, serve};
use super::ledger::{Ledger, check_and_go_on};
use crate::support::Output;

#[tokio::test(flavor = "multi_thread")]
async fn a_second_process_is_refused_and_harms_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let node = ServerUnderTest::create(folder.path(), &[]).await;
    let mut ledgers = Ledger::begin(&node.caller);
    let refusal = format!("{} cannot be opened: another process is using it", folder.path().display());
    Output::of(&mut serve(folder.path(), &[])).fails(1, &refusal);
    check_and_go_on(&mut ledgers, &node.caller);

    node.server.end_with(Signal::KILL).await;
    check_and_go_on(&mut ledgers, &ServerUnderTest::start(folder.path(), &[]).await.caller);
}
