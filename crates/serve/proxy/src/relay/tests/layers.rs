//! What the relay promises a layer.

use super::*;
use crate::Lost;

#[tokio::test]
async fn one_answer_serves_callers_with_other_streams_and_compression() {
    let database = Database::echoing().await;
    let (proxy, mut calls) = holding(&database).await;
    let text = "row ".repeat(50_000);
    let mut callers = Vec::new();
    for (stream, compression) in [(7, None), (8, Some("lz4")), (9, Some("snappy"))] {
        let mut client = Client::start(proxy.address, Version::V4, compression).await;
        callers.push((calls.of(&mut client, stream).await, client, stream));
    }
    let shared = callers[1].0.send(query(&text)).await.unwrap();
    for (call, mut client, stream) in callers {
        call.answer(shared.clone());
        assert_eq!(client.receive().await, Envelope { stream, ..shared.clone() });
    }
}

#[tokio::test]
async fn a_request_is_lost_when_either_side_of_its_connection_closes() {
    let mut database = Database::start().await;
    let (proxy, mut calls) = holding(&database).await;
    for client_closes in [true, false] {
        let mut client = proxy.client().await;
        let call = calls.of(&mut client, 1).await;
        let carried = call.send(query("slow"));
        let received = database.next().await;
        if client_closes {
            drop(client)
        } else {
            received.close_connection()
        }
        assert_eq!(soon(carried).await, Err(Lost));
        assert!(call.is_closed());
        assert_eq!(call.send(query("late")).await, Err(Lost));
    }
}

#[tokio::test]
async fn a_carrier_whose_client_stops_reading_holds_nobody_up() {
    let database = Database::start().await;
    let large = cell(Version::V4, &vec![0; 1 << 20]);
    database.answer_with(move |_| large.clone());
    let (proxy, mut calls) = holding(&database).await;
    let mut client = proxy.client().await;
    let call = calls.of(&mut client, 0).await;
    for stream in 1..40 {
        client.send_query(stream, "large").await;
    }
    eventually(async || call.send(query("for another")).await == Err(Lost)).await;
    assert!(!call.is_closed());

    for _ in 1..40 {
        assert_eq!(cell_of(&client.receive().await).len(), 1 << 20);
    }
    eventually(async || call.send(query("for another")).await.is_ok()).await;
}

#[tokio::test]
async fn a_dropped_call_is_an_error() {
    let database = Database::echoing().await;
    let (proxy, mut calls) = holding(&database).await;
    let mut client = proxy.client().await;
    drop(calls.of(&mut client, 1).await);
    assert_eq!(code_of(&client.receive().await), Some(code::SERVER));
}

#[tokio::test]
async fn with_every_stream_in_use_a_request_gets_an_error() {
    let mut database = Database::start().await;
    let (proxy, mut calls) = holding(&database).await;
    let mut client = proxy.client().await;
    let call = calls.of(&mut client, 1).await;
    (0..=i16::MAX).for_each(|_| drop(call.send(query("slow"))));
    assert_eq!(call.send(query("one too many")).await, Err(Lost));
    call.forward();
    assert_eq!(code_of(&client.receive().await), Some(code::OVERLOADED));
    assert_eq!(database.next().await.text, "slow");
}
