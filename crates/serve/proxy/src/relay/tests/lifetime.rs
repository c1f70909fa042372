//! How connections end.

use std::sync::atomic::Ordering;

use super::*;
use crate::PassThrough;
use crate::relay::Config;

#[tokio::test]
async fn an_error_is_delivered_before_the_close_that_follows_it() {
    let mut database = Database::start().await;
    let proxy = Proxy::before(&database).await;
    for (version, compression) in FRAMINGS {
        let mut client = Client::start(proxy.address, version, compression).await;
        client.send_query(3, "never answered").await;
        client.send_query(4, "fatal").await;
        database.next().await;
        let fatal = database.next().await;
        fatal.answer(Envelope::error(version, code::PROTOCOL, "goodbye"));
        fatal.close_connection();
        let answer = client.receive().await;
        assert_eq!((answer.stream, error_of(&answer)), (4, Some((code::PROTOCOL, "goodbye"))));
        assert_eq!(client.try_receive().await, None);
    }
    eventually(async || proxy.relay.connections() == 0).await;
    assert_eq!(proxy.relay.load.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_drain_answers_the_requests_in_hand_and_turns_new_ones_away() {
    let mut database = Database::start().await;
    let mut proxy = Proxy::before(&database).await;
    let mut idle = proxy.client().await;
    let mut busy = proxy.client().await;
    busy.send_query(7, "slow").await;
    let slow = database.next().await;
    assert!(proxy.relay.is_ready());

    proxy.stop.cancel();
    assert_eq!(idle.try_receive().await, None);
    assert!(!proxy.relay.is_ready());
    assert_eq!(code_of(&busy.query("late").await), Some(code::IS_BOOTSTRAPPING));
    slow.answer(slow.echo());
    assert_eq!(cell_of(&busy.receive().await), b"slow");
    assert_eq!(busy.try_receive().await, None);
    soon(&mut proxy.serving).await.unwrap();
}

#[tokio::test]
async fn a_client_beyond_the_limit_is_closed() {
    let database = Database::echoing().await;
    let proxy = Proxy::start(Config { connections: 1, ..database.config() }, Arc::new(PassThrough)).await;
    let mut first = proxy.client().await;
    assert_eq!(Client::connect(proxy.address, Version::V4).await.try_receive().await, None);
    assert_eq!(cell_of(&first.query("still").await), b"still");
}

#[tokio::test]
async fn clients_that_stop_reading_are_closed_when_another_needs_their_memory() {
    let database = Database::start().await;
    let large = cell(Version::V4, &vec![0; 10 << 20]);
    database.answer_with(move |_| large.clone());
    let proxy = Proxy::before(&database).await;
    let mut deaf = Vec::new();
    for _ in 0..5 {
        let mut client = proxy.client().await;
        for stream in 0..20 {
            client.send_query(stream, "large").await;
        }
        deaf.push(client);
    }
    eventually(async || proxy.relay.lacks_memory()).await;
    assert_eq!(cell_of(&proxy.client().await.query("large").await).len(), 10 << 20);
    eventually(async || proxy.relay.connections() <= 3).await;
}

#[tokio::test]
async fn a_client_that_sends_and_never_reads_is_no_longer_read() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    let mut client = proxy.client().await;
    let request = query(&"x".repeat(8000));
    let mut sent = 0;
    while !waits(client.send(sent, request.clone())).await {
        sent += 1;
        assert!(proxy.relay.load.load(Ordering::Relaxed) < 13 << 20);
    }
    assert_eq!(cell_of(&proxy.client().await.query("other").await), b"other");
    drop(client);
    eventually(async || proxy.relay.load.load(Ordering::Relaxed) == 0).await;
}
