//! What passes through, and in which order.

use super::*;

#[tokio::test]
async fn messages_of_every_size_arrive_in_every_framing() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes = [0, 1, 500, 600, 16_360, 16_384, 20_000, 131_040, 131_051, 131_052, 131_071, 700_000];
    let noise = sizes.map(|size| (0..size).map(|_| rng.digit(36)).collect::<String>());
    let texts = [noise, sizes.map(|size| "x".repeat(size))].concat();
    for (version, compression) in FRAMINGS {
        let Client { mut reader, mut writer, .. } = Client::start(proxy.address, version, compression).await;
        let send = async {
            for (stream, text) in (0..).zip(&texts) {
                writer.send(&Envelope { stream, ..Request::query(text).encode(version) }).await.unwrap();
            }
            writer.flush().await.unwrap();
        };
        let receive = async {
            for _ in &texts {
                let answer = reader.next().await.unwrap();
                assert!(cell_of(&answer) == texts[answer.stream as usize].as_bytes(), "{answer:?}");
            }
        };
        soon(async { tokio::join!(send, receive) }).await;
    }
}

#[tokio::test]
async fn answers_out_of_order_and_events_each_reach_their_own_caller() {
    let mut database = Database::start().await;
    let proxy = Proxy::before(&database).await;
    for (version, compression) in FRAMINGS {
        let mut client = Client::start(proxy.address, version, compression).await;
        client.ask(Envelope::new(version, Opcode::REGISTER, vec![0, 0])).await;
        let mut received = Vec::new();
        for stream in [0, 32767, 5] {
            client.send_query(stream, &stream.to_string()).await;
            received.push(database.next().await);
        }
        let event = b"\0\x0dSCHEMA_CHANGE\0\x07CREATED\0\x08KEYSPACE\0\x02ks";
        database.push_event(event);
        received.iter().rev().for_each(|received| received.answer(received.echo()));
        assert_eq!(
            client.receive().await,
            Envelope { stream: -1, ..Envelope::new(version, Opcode::EVENT, &event[..]) }
        );
        for stream in [5, 32767, 0] {
            let answer = client.receive().await;
            assert_eq!((answer.stream, cell_of(&answer)), (stream, stream.to_string().into_bytes()));
        }
    }
}

#[tokio::test]
async fn flags_payloads_warnings_and_an_empty_batch_pass_untouched() {
    let mut database = Database::start().await;
    let proxy = Proxy::before(&database).await;
    let mut client = proxy.client().await;
    let payload = b"\0\x01\0\x01k\0\0\0\x01v";
    let batch = Request::Batch(Batch { kind: 0, statements: Vec::new(), parameters: Parameters::default() });
    let body = [payload, &batch.encode(Version::V4).body[..]].concat();
    let flags = flags::TRACING | flags::CUSTOM_PAYLOAD;
    let request = Envelope { flags, ..Envelope::new(Version::V4, Opcode::BATCH, body) };
    client.send(9, request.clone()).await;
    let received = database.next().await;
    assert_eq!(Envelope { stream: 0, ..received.request.clone() }, request);
    let body = [&[7; 16][..], b"\0\x01\0\x04slow", payload, &[0, 0, 0, 1]].concat();
    let answer = Envelope {
        flags: flags | flags::WARNING,
        stream: 9,
        ..Envelope::new(Version::V4, Opcode::RESULT, body)
    };
    received.answer(answer.clone());
    assert_eq!(client.receive().await, answer);
}

#[tokio::test]
async fn use_waits_for_earlier_requests_and_later_ones_wait_for_it() {
    let mut database = Database::start().await;
    let (proxy, mut calls) = holding(&database).await;
    let mut client = proxy.client().await;
    client.query("USE First").await;
    let held = calls.of(&mut client, 1).await;
    let carried = held.send(query("for another"));
    let for_another = database.next().await;
    client.send_query(2, "/* next */ USE \"Ks\"").await;
    client.send_query(3, "hold").await;
    assert!(waits(calls.0.recv()).await);

    assert_eq!(held.context().keyspace.as_deref(), Some("first"));
    held.forward();
    let earlier = database.next().await;
    assert_eq!(earlier.keyspace.as_deref(), Some("first"));
    earlier.answer(earlier.echo());
    assert_eq!(client.receive().await.stream, 1);
    assert!(waits(calls.0.recv()).await);

    for_another.answer(for_another.echo());
    assert_eq!(cell_of(&carried.await.unwrap()), b"for another");
    assert!(matches!(outcome(&client.receive().await), Outcome::SetKeyspace("Ks")));
    assert_eq!(soon(calls.0.recv()).await.unwrap().context().keyspace.as_deref(), Some("Ks"));
}

#[tokio::test]
async fn a_prepared_use_changes_the_keyspace_wherever_it_was_prepared() {
    let database = Database::echoing().await;
    let (proxy, mut calls) = holding(&database).await;
    for (address, keyspace) in [(proxy.address, "here"), (database.address, "elsewhere")] {
        let id = Client::start(address, Version::V4, None).await.prepare(&format!("USE {keyspace}")).await;
        for _ in 0..2 {
            let mut client = proxy.client().await;
            client.execute(&id, Parameters::default()).await;
            assert_eq!(calls.of(&mut client, 1).await.context().keyspace.as_deref(), Some(keyspace));
        }
    }
}

#[tokio::test]
async fn a_statement_that_was_prepared_before_the_proxy_started_runs() {
    let database = Database::echoing().await;
    let mut direct = Client::start(database.address, Version::V4, None).await;
    let id = direct.prepare("SELECT v FROM ks.t").await;
    let proxy = Proxy::before(&database).await;
    let mut client = proxy.client().await;
    let parameters = Parameters { skip_metadata: true, ..Default::default() };
    // Only the database knows whether the client has the right columns. For a conditional write it does not.
    assert_eq!(client.execute(&id, parameters).await, direct.execute(&id, Parameters::default()).await);
    assert_eq!(client.execute(&id, parameters).await, direct.execute(&id, parameters).await);
}

#[tokio::test]
async fn a_node_that_forgets_its_statements_makes_the_client_prepare_again() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    let mut client = Client::start(proxy.address, Version::V5, None).await;
    let id = client.prepare("SELECT v FROM ks.t").await;
    database.state.lock().prepared.clear();
    assert_eq!(code_of(&client.execute(&id, Parameters::default()).await), Some(code::UNPREPARED));
    assert_eq!(client.prepare("SELECT v FROM ks.t").await, id);
    assert_eq!(cell_of(&client.execute(&id, Parameters::default()).await), b"SELECT v FROM ks.t");
}
