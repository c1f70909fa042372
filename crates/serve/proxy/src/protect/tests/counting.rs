use super::*;
use crate::wire::{Batch, Outcome};

#[tokio::test]
async fn the_first_request_for_a_table_is_counted_with_all_its_figures() {
    let mut site = Site::new().await;
    let mut client = site.proxy.client().await;
    let two = testing::rows(Version::V4, "a.m", &["v"], &[vec![None], vec![None]]);
    let Outcome::Rows(rows) = testing::outcome(&two) else { unreachable!() };
    let warned = Envelope::rows(Version::V4, &rows, &["Read 2 live rows and 1001 tombstone cells for query"]);
    let failed = Envelope::error(Version::V4, code::READ_TIMEOUT, "late");
    let bytes = warned.body.len() + failed.body.len() + query(WRITE).body.len();
    for (text, answer) in [(LOBBY, warned), (LOBBY, failed), (WRITE, two.clone())] {
        client.send_query(1, text).await;
        site.next().await.answer(answer.clone());
        assert_eq!(client.receive().await.body, answer.body);
    }
    use Measure::*;
    for (order, amount) in
        [(Reads, 2), (Writes, 1), (Rows, 2), (Bytes, bytes), (TombstoneWarnings, 1), (Failures, 1)]
    {
        assert_eq!(site.top(order), format!("a:lobby={amount}"), "{order:?}");
    }
    assert!(site.top(Micros).starts_with("a:lobby="));
}

#[tokio::test]
async fn what_is_not_understood_passes_and_is_counted_as_such() {
    let mut site = Site::new().await;
    let mut client = site.proxy.client().await;
    for text in ["SELECT * FROM a.m", "SELECT * FROM a.absent WHERE k = 1", "SELECT 'open", "DROP TABLE a.m"]
    {
        site.served(&mut client, query(text)).await;
    }
    let empty = Batch { kind: 0, statements: vec![], parameters: Parameters::default() };
    site.served(&mut client, Request::Batch(empty).encode(Version::V4)).await;
    assert_eq!((site.protection.totals().unattributed, site.top(Measure::Reads)), (3, String::new()));
}

#[tokio::test]
async fn the_same_text_prepared_in_two_keyspaces_is_two_statements() {
    let mut site = Site::narrow().await;
    let mut client = site.client().await;
    let mut ids = Vec::new();
    for keyspace in ["a", "b"] {
        client.query(&format!("USE {keyspace}")).await;
        ids.push(client.prepare("SELECT * FROM m WHERE room = ?").await);
    }
    let plugs = [site.plug(&mut client, "a").await, site.plug(&mut client, "b").await];
    for id in [&ids[0], &ids[0], &ids[1]] {
        client.send(1, execute(id, "lobby")).await;
    }
    site.until_held(3).await;
    for (plug, keyspace) in plugs.iter().zip(["a", "b"]) {
        plug.answer(plug.echo());
        let shared = site.next().await;
        assert_eq!(shared.keyspace.as_deref(), Some(keyspace));
        shared.answer(shared.echo());
    }
    eventually(async || site.top(Measure::Reads) == "a:lobby=3 b:lobby=2").await;
}

#[tokio::test]
async fn a_statement_prepared_before_the_start_runs_and_is_counted() {
    let mut site = Site::new().await;
    let id = site.proxy.client().await.prepare(BY_ROOM).await;
    site.restart().await;
    let mut client = site.proxy.client().await;
    site.served(&mut client, execute(&id, "lobby")).await;
    assert_eq!(site.top(Measure::Reads), "a:lobby=1");

    site.refusals.statements.store(true, Relaxed);
    site.restart().await;
    let mut client = site.proxy.client().await;
    site.served(&mut client, execute(&id, "lobby")).await;
    assert_eq!(code_of(&client.ask(execute(&id, "lobby")).await), Some(code::UNPREPARED));
    client.prepare(BY_ROOM).await;
    site.served(&mut client, execute(&id, "lobby")).await;
    assert_eq!(site.top(Measure::Reads), "a:lobby=1");
}

#[tokio::test]
async fn a_table_that_changes_is_looked_up_again() {
    let mut site = Site::new().await;
    let mut client = site.client().await;
    site.change_table(&mut client, "DROPPED").await;
    let is_known = |keyspace| {
        site.protection.statements.table(&crate::statements::TableId::new(keyspace, "m")).is_some()
    };
    assert_eq!(["a", "b"].map(is_known), [false, true]);
}
