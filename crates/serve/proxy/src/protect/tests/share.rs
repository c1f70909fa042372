use super::*;
use crate::testing::{PASSWORD, PASSWORD_AUTHENTICATOR, cell};
use crate::wire::flags;

/// How many queries the database sees for two requests that arrive while their partition is hot.
async fn queries(site: &mut Site, plugger: &mut Client, mut callers: [(&mut Client, Envelope); 2]) -> usize {
    let plug = site.plug(plugger, "a").await;
    for (client, request) in &mut callers {
        client.send(1, request.clone()).await;
    }
    eventually(async || site.protection.held() + site.received.len() == 2).await;
    plug.answer(plug.echo());
    plugger.receive().await;
    let mut count = 0;
    let database = async {
        loop {
            let received = site.next().await;
            count += 1;
            received.answer(received.echo());
        }
    };
    tokio::select! {
        () = database => {}
        answers = futures::future::join_all(callers.iter_mut().map(|(client, _)| client.receive())) => {
            assert!(answers.iter().all(|answer| code_of(answer).is_none()));
        }
    }
    count
}

fn with(version: Version, adjust: impl FnOnce(&mut Parameters<'static>)) -> Envelope {
    let mut parameters = Parameters { consistency: consistency::ONE, ..Default::default() };
    adjust(&mut parameters);
    Request::Query { text: LOBBY, parameters }.encode(version)
}

#[tokio::test]
async fn a_read_joins_only_a_query_that_has_not_been_sent() {
    let mut site = Site::narrow().await;
    let mut client = site.client().await;
    let mut compressed = Client::start(site.proxy.address, Version::V4, Some("lz4")).await;
    let mut running = site.plug(&mut client, "a").await;
    for value in [b"old", b"new"] {
        for stream in 0..50 {
            let request = with(Version::V4, |parameters| parameters.timestamp = Some(stream.into()));
            compressed.send(stream, request).await;
        }
        site.until_held(50).await;
        running.answer(cell(Version::V4, value));
        running = site.next().await;
    }
    running.answer(cell(Version::V4, b"newest"));
    for expected in [&b"new"[..], b"newest"] {
        for stream in 0..50 {
            let answer = compressed.receive().await;
            assert_eq!((answer.stream, &cell_of(&answer)[..]), (stream, expected));
        }
    }
    assert!(site.is_quiet().await);
    assert_eq!(
        (site.top(Measure::Reads), site.protection.totals().figures[Measure::Shared]),
        ("a:lobby=101".into(), 98)
    );
}

#[tokio::test]
async fn reads_that_differ_in_any_way_are_not_shared() {
    let mut site = Site::narrow().await;
    let plugger = &mut site.client().await;
    let [first, second] =
        &mut futures::future::join_all([0; 2].map(|_| Client::start(site.proxy.address, Version::V5, None)))
            .await[..]
    else {
        unreachable!()
    };
    let plain = with(Version::V5, |_| {});
    assert_eq!(queries(&mut site, plugger, [(first, plain.clone()), (second, plain.clone())]).await, 1);
    let changes: [fn(&mut Parameters<'static>); 6] = [
        |it| it.consistency = consistency::QUORUM,
        |it| it.page_size = Some(7),
        |it| it.paging_state = Some(b"next"),
        |it| it.skip_metadata = true,
        |it| it.now_in_seconds = Some(7),
        |it| it.keyspace = Some("b"),
    ];
    for (at, change) in changes.into_iter().enumerate() {
        let other = with(Version::V5, change);
        assert_eq!(queries(&mut site, plugger, [(first, plain.clone()), (second, other)]).await, 2, "{at}");
    }

    let id = &first.prepare(&format!("{LOBBY} AND id = ?")).await;
    let execute = |value, metadata| {
        let values = Values { count: 1, named: false, encoded: &[0, 0, 0, 1, value] };
        let parameters = Parameters { values, ..Default::default() };
        Request::Execute { id, result_metadata_id: Some(metadata), parameters }.encode(Version::V5)
    };
    for (other, expected) in [(execute(1, b"x"), 1), (execute(2, b"x"), 2), (execute(1, b"y"), 2)] {
        assert_eq!(queries(&mut site, plugger, [(first, execute(1, b"x")), (second, other)]).await, expected);
    }
    let older = &mut site.proxy.client().await;
    assert_eq!(queries(&mut site, plugger, [(first, plain.clone()), (older, query(LOBBY))]).await, 2);
    second.query("USE b").await;
    assert_eq!(queries(&mut site, plugger, [(first, plain.clone()), (second, plain)]).await, 2);
}

#[tokio::test]
async fn some_reads_are_never_shared() {
    let mut site = Site::narrow().await;
    let plugger = &mut site.client().await;
    let first = &mut site.client().await;
    let second = &mut site.client().await;
    let no_entries = [&[0, 0], &query(LOBBY).body[..]].concat();
    let requests = [
        Envelope { flags: flags::TRACING, ..query(LOBBY) },
        Envelope { flags: flags::CUSTOM_PAYLOAD, body: no_entries.into(), ..query(LOBBY) },
        with(Version::V4, |parameters| parameters.consistency = consistency::SERIAL),
        with(Version::V4, |parameters| parameters.consistency = consistency::LOCAL_SERIAL),
        query("SELECT uuid() FROM a.m WHERE room = 'lobby'"),
        query(&format!("{LOBBY} AND id < now()")),
        query("SELECT * FROM a.m WHERE room IN ('lobby', 'hall')"),
        query("SELECT * FROM system_auth.roles WHERE role = 'lobby'"),
        query(WRITE),
    ];
    for (at, request) in requests.into_iter().enumerate() {
        assert_eq!(
            queries(&mut site, plugger, [(first, request.clone()), (second, request)]).await,
            2,
            "{at}"
        );
    }
}

#[tokio::test]
async fn only_connections_of_one_accepted_role_share() {
    let mut site = Site::narrow().await;
    let plugger = &mut site.client().await;
    let cases = [
        (PASSWORD_AUTHENTICATOR, &[("ada", PASSWORD)][..], 1),
        (PASSWORD_AUTHENTICATOR, &[("bo", PASSWORD)], 2),
        (PASSWORD_AUTHENTICATOR, &[("ada", "wrong"), ("bo", PASSWORD)], 2),
        (PASSWORD_AUTHENTICATOR, &[("bo", PASSWORD), ("ada", "wrong")], 2),
        ("org.example.OtherAuthenticator", &[("ada", PASSWORD)], 2),
    ];
    for (authenticator, logins, expected) in cases {
        site.database.lock().authenticator = Some(authenticator);
        let ada = &mut site.proxy.client().await;
        ada.log_in("ada", PASSWORD).await;
        let other = &mut site.proxy.client().await;
        for (name, password) in logins {
            other.log_in(name, password).await;
        }
        let count = queries(&mut site, plugger, [(ada, query(LOBBY)), (other, query(LOBBY))]).await;
        assert_eq!(count, expected, "{authenticator} {logins:?}");
    }
}

#[tokio::test]
async fn reads_on_different_nodes_are_not_shared() {
    let mut east = Site::narrow().await;
    let mut west = Site::around(east.protection.clone(), tempfile::tempdir().unwrap()).await;
    let mut clients = [east.client().await, west.client().await];
    let plug = east.plug(&mut clients[0], "a").await;
    for (at, client) in clients.iter_mut().enumerate() {
        client.send_query(1, LOBBY).await;
        east.until_held(at + 1).await;
    }
    plug.answer(plug.echo());
    let serve = async |site: &mut Site| site.next().await.answer(cell(Version::V4, b""));
    tokio::join!(serve(&mut east), serve(&mut west));
}

#[tokio::test]
async fn nothing_waits_until_a_partition_is_hot_and_a_late_query_holds_nobody() {
    let mut site = Site::new().await;
    let mut client = site.client().await;
    let mut unanswered = Vec::new();
    for stream in 0..4 {
        client.send_query(stream, LOBBY).await;
    }
    for _ in 0..4 {
        unanswered.push(site.next().await);
    }
    client.send_query(4, LOBBY).await;
    unanswered.push(site.next().await);
    site.served(&mut client, query(LOBBY)).await;
}

#[tokio::test]
async fn the_others_are_answered_when_the_connection_that_carries_their_query_closes() {
    let mut site = Site::narrow().await;
    let mut plugger = site.client().await;
    let mut clients = [site.client().await, site.client().await, site.client().await];
    let plug = site.plug(&mut plugger, "a").await;
    for (at, client) in clients.iter_mut().enumerate() {
        client.send_query(1, LOBBY).await;
        site.until_held(at + 1).await;
    }
    plug.answer(plug.echo());
    let [_cut_off, hangs_up, mut last] = clients;
    site.next().await.close_connection();
    let _never_answered = site.next().await;
    drop(hangs_up);
    site.next().await.answer(cell(Version::V4, b"at last"));
    assert_eq!(cell_of(&last.receive().await), b"at last");
}

#[tokio::test]
async fn a_use_waits_for_the_reads_that_its_connection_holds_or_carries() {
    let mut site = Site::narrow().await;
    let mut plugger = site.client().await;
    let mut client = site.client().await;
    client.query("USE a").await;
    let plug = site.plug(&mut plugger, "a").await;
    client.send_query(1, "SELECT * FROM m WHERE room = 'lobby'").await;
    client.send_query(2, "USE b").await;
    assert!(waits(client.receive()).await);
    plug.answer(plug.echo());
    let shared = site.next().await;
    assert!(shared.keyspace.as_deref() == Some("a") && waits(client.receive()).await);
    shared.answer(shared.echo());
    assert_eq!([client.receive().await.stream, client.receive().await.stream], [1, 2]);
}

#[tokio::test]
async fn all_who_share_a_forgotten_statement_prepare_it_again_and_succeed() {
    let mut site = Site::narrow().await;
    let plugger = &mut site.client().await;
    let mut clients = [site.client().await, site.client().await];
    let id = clients[0].prepare(BY_ROOM).await;
    let plug = site.plug(plugger, "a").await;
    for client in &mut clients {
        client.send(1, execute(&id, "lobby")).await;
    }
    site.until_held(2).await;
    site.database.lock().prepared.clear();
    plug.answer(plug.echo());
    for client in &mut clients {
        assert_eq!(code_of(&client.receive().await), Some(code::UNPREPARED));
        assert_eq!(client.prepare(BY_ROOM).await, id);
        site.served(client, execute(&id, "lobby")).await;
    }
    assert_eq!((site.top(Measure::Reads), site.top(Measure::Failures)), ("a:lobby=3".into(), String::new()));
}
