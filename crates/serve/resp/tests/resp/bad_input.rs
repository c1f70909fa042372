//! Requests past the limits, and clients that misbehave.

use std::io::ErrorKind;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::Semaphore;
use unskew_base::gate::{Class, Flow, Reservation};
use unskew_resp::Config;

use crate::client::{Client, Frame, encode, words};
use crate::servers::Unskew;

const MIB: usize = 1 << 20;
const PAIRS: usize = 550;

fn start(config: Config) -> Unskew {
    Unskew::with(config, |store| store)
}

/// Those of so many other connections, or of as many as have room.
fn large_buffers(unskew: &Unskew, most: usize) -> Vec<Reservation> {
    (0..).map_while(|other| unskew.sets.gate().buffer(other, 2 * MIB).ok()).take(most).collect()
}

fn bytes_held(unskew: &Unskew) -> usize {
    unskew.sets.gate().loads().values().map(|load| load.bytes).sum()
}

fn echo(bytes: usize) -> Vec<u8> {
    encode(&vec![b"echo".to_vec(), vec![b'x'; bytes]])
}

#[test]
fn a_frame_past_a_limit_ends_the_connection_after_the_earlier_replies() {
    let unskew = start(Config { connection_bytes: MIB, ..Config::default() });
    let too_large = "the request is past the limit of 1048576 bytes";
    for (frame, problem) in [
        ("*1048577\r\n".into(), "invalid multibulk length"),
        ("*1\r\n$8388609\r\n".into(), "invalid bulk length"),
        ("*1\r\n$2000000\r\n".into(), too_large),
        (format!("*99999\r\n{}", "$0\r\n\r\n".repeat(30_000)), too_large),
        ("*1\r\n".repeat(10_000), "expected '$', got '*'"),
        ("x".repeat(70_000), "too big inline request"),
    ] {
        let mut client = unskew.client();
        client.write(format!("get a\r\n{frame}").as_bytes()).unwrap();
        assert_eq!(client.read_to_end(), ["nil".into(), format!("-ERR Protocol error: {problem}")]);
    }
}

#[test]
fn data_past_a_limit_is_refused_and_changes_nothing() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    let x = |count| "x".repeat(count);
    assert_eq!(client.ask(&format!("set full {}", x(1_000_000))), "+OK");
    for line in [
        format!("set {} v", x(1_025)),
        format!("set a {}", x(1_000_001)),
        format!("mset a 1 b {}", x(1_000_001)),
        format!("sadd a short {}", x(4_097)),
        format!("sunion{}", " a".repeat(1_025)),
        format!("mget{}", " full".repeat(34)),
        format!("scan 0 match {}", x(1_025)),
        "append full x".into(),
    ] {
        let reply = client.ask(&line);
        assert!(reply.starts_with("-ERR ") && reply.contains("past the limit of"), "{line:.20}: {reply:.99}");
    }
    assert_eq!([client.ask("dbsize"), client.ask("strlen full")], [":1", ":1000000"]);
}

#[test]
fn a_transaction_past_the_limit_is_discarded() {
    let unskew = start(Config { connection_bytes: 1_000, ..Config::default() });
    let mut client = unskew.client();
    let set = format!("set a {}", "x".repeat(500));
    let replies = ["multi", &set, &set, "exec", "get a"].map(|line| client.ask(line));
    assert_eq!(replies[2], "-ERR the transaction is past the limit of 1000 bytes");
    assert!(replies[3].starts_with("-EXECABORT") && replies[4] == "nil");
}

#[test]
fn errors_name_the_command_as_one_line_of_text() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    assert_eq!(client.ask("HGET a"), "-ERR unknown command 'HGET', with args beginning with: 'a' ");
    let reply = client.pipeline(&[vec![b"a\r\n+OK\x1b\xff".to_vec()]]).remove(0);
    assert_eq!(reply.text(), "-ERR unknown command 'a  +OK \u{fffd}', with args beginning with: ");
}

#[test]
fn an_http_request_runs_no_command() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    client.write(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nset a 1\r\n").unwrap();
    assert_eq!(client.read(), None);
    assert_eq!(unskew.client().ask("get a"), "nil");
}

#[test]
fn a_client_that_never_reads_is_cut_off() {
    let config =
        Config { connection_bytes: 4 * MIB, stall_timeout: Duration::from_millis(200), ..Config::default() };
    for others in [0, usize::MAX] {
        let unskew = start(config.clone());
        let _others = large_buffers(&unskew, others);
        let mut client = unskew.client();
        let request = echo(100_000);
        let error = (0..600).find_map(|_| client.write(&request).err()).expect("it took 60 MB");
        assert!(matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset), "{error}");
        assert_eq!(unskew.client().ask("ping"), "+PONG");
    }
}

/// Pairs of a write and a large echo: more than the sockets' buffers hold.
fn long_pipeline(key: &str) -> Vec<u8> {
    [encode(&words(&format!("incr {key}"))), echo(100_000)].concat().repeat(PAIRS)
}

#[test]
fn pipelines_that_are_written_before_they_are_read_take_turns_when_there_is_no_room() {
    let unskew = Unskew::start();
    let _others = large_buffers(&unskew, usize::MAX);
    let port = unskew.port;
    std::thread::scope(|scope| {
        for key in ["a", "b", "c"] {
            scope.spawn(move || {
                let mut client = Client::connect(port);
                client.write(&long_pipeline(key)).unwrap();
                for count in 1..=PAIRS {
                    assert_eq!(client.read().unwrap().text(), format!(":{count}"));
                    let echoed = client.read().unwrap().text();
                    assert!(echoed.starts_with('$'), "{echoed}");
                }
            });
        }
    });
}

#[test]
fn a_pipeline_that_waits_for_room_in_vain_gets_the_replies_of_all_that_ran() {
    let unskew = start(Config { stall_timeout: Duration::from_secs(1), ..Config::default() });
    let _others = large_buffers(&unskew, usize::MAX);
    let mut first = unskew.client();
    first.write(&long_pipeline("a")).unwrap();
    let port = unskew.port;
    let second = std::thread::spawn(move || {
        let mut client = Client::connect(port);
        client.write(&long_pipeline("b")).unwrap();
        client.read_to_end()
    });
    while !second.is_finished() {
        first.write(b"ping\r\n").unwrap();
        std::thread::sleep(Duration::from_millis(20));
    }
    let replies = second.join().unwrap();
    assert!(replies.last().unwrap().starts_with("-REFUSED "));
    let answered = replies.iter().filter(|reply| reply.starts_with(':')).count();
    assert_eq!(unskew.client().ask("get b"), format!("${answered}"));
}

#[test]
fn a_pipeline_that_is_read_past_its_share_counts_in_the_budget_and_stops_when_that_is_short() {
    let unskew = start(Config { stall_timeout: Duration::from_secs(1), ..Config::default() });
    let _others = large_buffers(&unskew, usize::MAX);
    let before = bytes_held(&unskew);
    let mut client = unskew.client();
    client.write(&long_pipeline("a")).unwrap();
    assert!(bytes_held(&unskew) > before + 8 * MIB);
    assert_eq!(client.read_many(2 * PAIRS).len(), 2 * PAIRS);
    assert_eq!([client.ask("ping"), client.ask("ping")], ["+PONG"; 2]);
    assert_eq!(bytes_held(&unskew), before);

    let mut more = unskew.sets.gate().work(Flow::of(Class::Background)).reservation();
    more.resize(164 * MIB - before);
    client.write(&long_pipeline("b")).unwrap();
    assert!(client.read_to_end().last().unwrap().starts_with("-REFUSED "));
}

#[test]
fn a_transaction_that_has_written_gets_its_reply_when_there_is_no_room() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    assert_eq!(client.ask(&format!("set a {}", "x".repeat(800_000))), "+OK");
    let _others = large_buffers(&unskew, usize::MAX);
    client.write(format!("multi\r\nincr n\r\n{}exec\r\n", "get a\r\n".repeat(16)).as_bytes()).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(client.read_many(19).pop().unwrap().items().len(), 17);
    let reads = ["multi", "mget a a a", "exec"].map(|line| client.ask(line));
    assert!(reads[2].starts_with("-REFUSED "));
}

#[test]
fn a_reply_of_any_size_is_streamed() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    client.ask("sadd s x");
    client.write(b"srandmember s -9223372036854775807\r\n").unwrap();
    assert_eq!(client.line().unwrap(), "*9223372036854775807");
    assert!(client.read_many(20_000).iter().all(|member| member.text() == "$x"));
    assert_eq!(unskew.client().ask("scard s"), ":1");
}

#[test]
fn large_requests_and_replies_are_refused_while_others_fill_the_budget_and_smaller_ones_are_served() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    assert_eq!(client.ask(&format!("set a {}", "x".repeat(800_000))), "+OK");
    let others = large_buffers(&unskew, usize::MAX);
    assert_eq!(client.ask("get a").len(), 800_001);
    assert!(client.ask("mget a a a").starts_with("-REFUSED "));
    client.write(&echo(4 * MIB)).unwrap();
    let last = client.read_to_end();
    assert!(last.len() == 1 && last[0].starts_with("-REFUSED ") && last[0].contains("192 MiB"), "{last:?}");
    drop(others);
    assert_eq!(unskew.client().call("mget a a a").items().len(), 3);
}

#[test]
fn a_large_request_that_stalls_is_closed_and_gives_its_bytes_back() {
    let unskew = start(Config { stall_timeout: Duration::from_millis(200), ..Config::default() });
    let mut idle = unskew.client();
    let mut client = unskew.client();
    client.write(&echo(4 * MIB)[..3 * MIB]).unwrap();
    assert!(client.read_to_end()[0].contains("has stalled past the limit of 200ms"));
    assert_eq!((bytes_held(&unskew), idle.ask("ping")), (0, "+PONG".into()));
}

#[test]
fn the_gate_refuses_a_namespace_at_its_share_and_spares_cached_reads_and_other_databases() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    assert_eq!(["set a 1", "get a"].map(|line| client.ask(line)), ["+OK", "$1"]);
    let fill = |class| {
        let mut hog =
            unskew.sets.gate().work(Flow { class, namespace: &unskew.namespace, key: 0 }).reservation();
        hog.resize(if class == Class::LargeRead { 110 * MIB } else { 140 * MIB });
        hog
    };
    let writes = fill(Class::Write);
    assert!(client.ask("incr a").starts_with("-REFUSED "));
    assert!(
        client
            .pipeline(&[words("incr a"), words("incr a")])
            .iter()
            .all(|reply| reply.text().starts_with("-REFUSED "))
    );
    assert!(["multi", "incr a", "exec"].map(|line| client.ask(line))[2].starts_with("-REFUSED "));
    assert_eq!(["select 1", "set a 2", "select 0"].map(|line| client.ask(line)), ["+OK"; 3]);
    drop(writes);
    let large_reads = fill(Class::LargeRead);
    assert!(client.ask("keys *").starts_with("-REFUSED "));
    assert_eq!(client.ask("get a"), "$1");
    drop(large_reads);
    let mut everything = fill(Class::SmallRead);
    everything.resize(1 << 30);
    assert!(client.ask("mget a b").starts_with("-REFUSED "));
    // A cached read needs no admission. On a shared store, every read asks the store.
    assert_eq!((0..100).any(|_| client.ask("get a") == "$1"), unskew.sets.is_alone());
}

#[test]
fn connections_past_the_limit_are_refused() {
    let shared = Config { slots: Semaphore::new(2).into(), ..Config::default() };
    for config in [Config { connections: 2, ..Config::default() }, shared] {
        let unskew = start(config);
        let mut clients = [unskew.client(), unskew.client()];
        assert_eq!(unskew.client().read_to_end(), ["-ERR max number of clients reached"]);
        assert_eq!(clients.each_mut().map(|client| client.ask("ping")), ["+PONG"; 2]);
    }
}

#[test]
fn every_command_answers_any_arguments() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    let rng = &mut Rng::with_seed(1);
    let pool = words(
        "a b  0 1 -1 2 9223372036854775807 18446744073709551615 ex pxat get limit match count [ \\ info setinfo help list é",
    );
    let names: Vec<_> = client.call("command list").items().iter().map(Frame::text).collect();
    for _ in 0..40 {
        let names = names
            .iter()
            .map(|name| &name[1..])
            .filter(|name| !["quit", "multi", "select", "flushall"].contains(name));
        let request = |name: &str| {
            [name.into()]
                .into_iter()
                .chain((0..rng.usize(..5)).map(|_| rng.choice(&pool).unwrap().clone()))
                .collect()
        };
        client.pipeline(&names.map(request).collect::<Vec<_>>());
    }
    assert_eq!(client.ask("ping"), "+PONG");
}

#[test]
fn any_cursor_gives_a_page_or_an_error() {
    let unskew = Unskew::start();
    let mut client = unskew.client();
    let members: Vec<_> = (0..1_500).map(|number| number.to_string()).collect();
    assert_eq!(
        [client.ask(&format!("sadd large {}", members.join(" "))), client.ask("sadd small a")],
        [":1500", ":1"]
    );
    let given: u64 = client.call("scan 0 count 1").items()[0].text()[1..].parse().unwrap();
    for seed in unskew_fuzz::seeds(500) {
        let rng = &mut seed.rng();
        let cursor = unskew_fuzz::pick(rng, &[0, given]).wrapping_add(unskew_fuzz::number(rng));
        let command = unskew_fuzz::pick(rng, &["scan", "sscan large", "sscan small"]);
        let count = unskew_fuzz::number(rng);
        let reply = client.ask(&format!("{command} {cursor} count {count}"));
        assert!(reply.starts_with("*[$") || reply.starts_with("-ERR "), "{reply}");
    }
}
