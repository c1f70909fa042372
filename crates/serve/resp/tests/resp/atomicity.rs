//! Clients at once, through one node on the engine under test, and through two on a shared store.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::scope;

use crate::client::{Client, Frame, Request, words};
use crate::servers::Unskew;

fn on_one_node_and_on_two(test: impl Fn(&Unskew, &Unskew)) {
    let only = Unskew::start();
    test(&only, &only);
    let nodes = Unskew::pair();
    test(&nodes[1], &nodes[0]);
}

fn requests(lines: &str) -> Vec<Request> {
    lines.split(", ").map(words).collect()
}

/// The reply to `EXEC`.
fn transact(client: &mut Client, lines: &str) -> Frame {
    client.pipeline(&requests(&format!("multi, {lines}, exec"))).pop().unwrap()
}

/// Runs `write` through both nodes, and `watch` again and again until those have ended, and once more.
fn beside_two_writers(
    nodes: [&Unskew; 2],
    write: impl Fn(usize, &mut Client) + Sync,
    mut watch: impl FnMut(),
) {
    scope(|scope| {
        let write = &write;
        let start = |writer: usize| {
            let mut client = nodes[writer].client();
            scope.spawn(move || write(writer, &mut client))
        };
        let writers = [start(0), start(1)];
        while !writers.iter().all(|writer| writer.is_finished()) {
            watch();
        }
    });
    watch();
}

#[test]
fn a_set_that_is_drained_loses_no_member() {
    on_one_node_and_on_two(|first, second| {
        let add = |writer, client: &mut Client| {
            (0..100).for_each(|n| assert_eq!(client.ask(&format!("sadd queue {writer}-{n}")), ":1"));
        };
        let mut client = second.client();
        let mut drained = Vec::new();
        let drain =
            || drained.extend(transact(&mut client, "smembers queue, del queue").items().remove(0).items());
        beside_two_writers([first, second], add, drain);
        assert_eq!((drained.len(), BTreeSet::from_iter(drained).len()), (200, 200));
    });
}

#[test]
fn a_member_that_two_move_ends_in_one_set() {
    on_one_node_and_on_two(|first, second| {
        let mut client = first.client();
        client.ask(&(0..60).fold("sadd jobs".into(), |line: String, n| format!("{line} {n}")));
        let moved = AtomicUsize::new(0);
        let take = |writer, client: &mut Client| {
            let count =
                (0..60).filter(|n| client.ask(&format!("smove jobs taken{writer} {n}")) == ":1").count();
            moved.fetch_add(count, Ordering::Relaxed);
        };
        let count = || {
            let counts = transact(&mut client, "scard jobs, scard taken0, scard taken1").items();
            assert_eq!(
                counts.iter().map(|count| count.text()[1..].parse::<usize>().unwrap()).sum::<usize>(),
                60
            );
        };
        beside_two_writers([first, second], take, count);
        assert_eq!(moved.into_inner(), 60);
    });
}

#[test]
fn values_that_are_set_together_are_read_together() {
    on_one_node_and_on_two(|first, second| {
        let set = |writer, client: &mut Client| {
            (0..60)
                .for_each(|n| assert_eq!(client.ask(&format!("mset a {writer}-{n} b {writer}-{n}")), "+OK"));
        };
        let mut client = first.client();
        beside_two_writers([first, second], set, || {
            let values = client.call("mget a b").items();
            assert_eq!(values[0], values[1]);
        });
    });
}

#[test]
fn a_pipeline_takes_effect_in_the_order_sent() {
    on_one_node_and_on_two(|first, second| {
        let write = |writer, client: &mut Client| {
            for n in 0..40 {
                client.pipeline(&requests(&format!("sadd data {writer}-{n}, incr announced")));
            }
        };
        let mut client = second.client();
        beside_two_writers([first, second], write, || {
            let replies = client.pipeline(&requests("get announced, scard data"));
            let [announced, stored] = [0, 1].map(|index| replies[index].text()[1..].parse().unwrap_or(0));
            assert!(announced <= stored, "{announced} {stored}");
        });
    });
}

#[test]
fn increments_under_watch_lose_none() {
    on_one_node_and_on_two(|first, second| {
        let increment = |_, client: &mut Client| {
            let mut done = 0;
            while done < 25 {
                let read = client.pipeline(&requests("watch n, get n")).remove(1);
                let next = read.text()[1..].parse().unwrap_or(0) + 1;
                done += usize::from(transact(client, &format!("set n {next}")).text() != "*-1");
            }
        };
        let mut client = first.client();
        beside_two_writers([first, second], increment, || drop(client.ask("get n")));
        assert_eq!(client.ask("get n"), "$50");
    });
}

#[test]
fn a_watch_ends_a_transaction_whose_key_changed_in_any_database() {
    on_one_node_and_on_two(|first, second| {
        let mut watcher = first.client();
        let mut other = second.client();
        for (change, is_ended) in
            [("get k", false), ("set k 1, del k", true), ("sadd k x", true), ("sadd k x", false)]
        {
            watcher.pipeline(&requests("select 0, watch k, select 1"));
            requests(change).into_iter().for_each(|request| drop(other.pipeline(&[request])));
            assert_eq!(transact(&mut watcher, "incr n").text() == "*-1", is_ended, "{change}");
        }
        assert_eq!(watcher.ask("get n"), "$2");
    });
}

#[test]
fn a_watched_key_that_expires_has_changed() {
    let unskew = Unskew::embedded();
    let mut client = unskew.client();
    client.pipeline(&requests("set k 1 ex 10, watch k"));
    unskew.env.shift_clock(11_000_000);
    assert_eq!(transact(&mut client, "ping").text(), "*-1");
}

#[test]
fn a_transaction_past_a_limit_changes_nothing() {
    let unskew = Unskew::embedded();
    let mut client = unskew.client();
    assert_eq!(client.ask("setrange large 999999 x"), ":1000000");
    let refusal = transact(&mut client, &format!("select 1, set a 1, select 0{}", ", get large".repeat(140)));
    assert!(refusal.text().contains("bytes of replies is past the limit"), "{}", refusal.text());
    client.ask("select 1");
    assert_eq!(client.ask("get a"), "nil");
}

#[test]
fn every_key_is_drawn_at_random_sooner_or_later() {
    let unskew = Unskew::embedded();
    let mut client = unskew.client();
    client.pipeline(&(0..70).map(|n| words(&format!("set k{n} v"))).collect::<Vec<_>>());
    let mut drawn = BTreeSet::new();
    assert!((0..10_000).any(|_| drawn.insert(client.call("randomkey")) && drawn.len() == 70));
}

#[test]
fn a_pipeline_that_meets_a_busy_key_runs_each_command_once_and_in_order() {
    let nodes = Unskew::pair();
    let hammer = |_, client: &mut Client| (0..150).for_each(|_| drop(client.ask("incr busy")));
    let mut client = nodes[0].client();
    let mut rounds = 0;
    let run = || {
        let line = |n| if n == 20 { "incr busy".into() } else { format!("incr own{}", n % 2) };
        let replies = client.pipeline(&(0..42).map(|n: usize| words(&line(n))).collect::<Vec<_>>());
        let odd: Vec<_> = replies.iter().skip(1).step_by(2).map(Frame::text).collect();
        assert_eq!(odd, (1..=21).map(|n| format!(":{}", rounds * 21 + n)).collect::<Vec<_>>());
        rounds += 1;
    };
    beside_two_writers([&nodes[0], &nodes[1]], hammer, run);
    assert_eq!(client.ask("incrby busy 0"), format!(":{}", 300 + rounds));
    assert_eq!(client.ask("incrby own0 0"), format!(":{}", 20 * rounds));
}
