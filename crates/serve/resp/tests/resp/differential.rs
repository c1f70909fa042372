//! The same requests go to this server and to `redis-server`, and the replies must be the same.

use fastrand::Rng;

use crate::client::{Client, Frame, Request, words};
use crate::generate;
use crate::servers::{Redis, Unskew};

struct Pair {
    ours: Client,
    theirs: Client,
    queued: Vec<Request>,
}

impl Pair {
    fn new(unskew: &Unskew, redis: &Redis, protocol: u64) -> Self {
        let mut pair = Self { ours: unskew.client(), theirs: redis.client(), queued: Vec::new() };
        pair.check(&[words(&format!("hello {protocol}"))], "the start");
        pair
    }

    fn check(&mut self, requests: &[Request], context: &str) {
        let replies = self.ours.pipeline(requests).into_iter().zip(self.theirs.pipeline(requests));
        for (request, (ours, theirs)) in requests.iter().zip(replies) {
            match (&name(request)[..], &theirs.text()[..]) {
                (_, "+QUEUED") => self.queued.push(request.clone()),
                ("multi", "+OK") => self.queued.clear(),
                _ => {}
            }
            self.compare(request, ours, theirs, context);
        }
    }

    fn compare(&self, request: &Request, mut ours: Frame, mut theirs: Frame, context: &str) {
        match (&name(request)[..], &mut ours, &mut theirs) {
            ("exec", Frame::List(_, ours), Frame::List(_, theirs)) if ours.len() == theirs.len() => {
                let replies = ours.drain(..).zip(theirs.drain(..));
                self.queued
                    .iter()
                    .zip(replies)
                    .for_each(|(request, (ours, theirs))| self.compare(request, ours, theirs, context));
            }
            ("ttl" | "expiretime", ours, theirs) if are_close(ours, theirs, 200) => return,
            ("pttl" | "pexpiretime", ours, theirs) if are_close(ours, theirs, 200_000) => return,
            ("hello", Frame::List(_, ours), Frame::List(_, theirs)) => {
                // The version, and the connection's id.
                [3, 7].into_iter().for_each(|index| ours[index] = theirs[index].clone());
            }
            ("scan" | "sscan", Frame::List(_, ours), Frame::List(_, theirs)) => {
                [&mut ours[1], &mut theirs[1]].into_iter().for_each(sort)
            }
            ("keys" | "smembers" | "sinter" | "sunion" | "sdiff" | "spop" | "srandmember", ours, theirs) => {
                [ours, theirs].into_iter().for_each(sort)
            }
            _ => {}
        }
        let request: Vec<_> = request.iter().take(12).map(|word| word.escape_ascii().to_string()).collect();
        assert_eq!(ours.text(), theirs.text(), "{request:?}, in {context}");
    }
}

fn name(request: &Request) -> String {
    String::from_utf8_lossy(&request[0]).to_lowercase()
}

fn sort(frame: &mut Frame) {
    if let Frame::List(_, items) = frame {
        items.sort();
    }
}

fn are_close(ours: &Frame, theirs: &Frame, margin: u64) -> bool {
    let time = |frame: &Frame| frame.text().strip_prefix(':')?.parse::<u64>().ok();
    time(ours).zip(time(theirs)).is_some_and(|(ours, theirs)| ours.abs_diff(theirs) <= margin)
}

/// `UNSKEW_TEST_RESP_SEEDS` sets how many seeds run.
#[test]
fn random_commands_get_the_replies_of_redis() {
    let unskew = Unskew::start();
    let redis = Redis::start();
    for seed in 0..std::env::var("UNSKEW_TEST_RESP_SEEDS").map_or(6, |seeds| seeds.parse().unwrap()) {
        let rng = &mut Rng::with_seed(seed);
        let mut pair = Pair::new(&unskew, &redis, 2 + seed % 2);
        pair.check(&[words("flushall")], "the start");
        for round in 0..60 {
            let length = rng.choice([1, 3, 10, 60]).unwrap();
            let mut requests: Vec<_> = (0..length).map(|_| generate::request(rng)).collect();
            if rng.u8(..4) == 0 {
                requests = [vec![words("multi")], requests, vec![words("exec")]].concat();
            }
            // Redis counts a key that has expired until something looks at it.
            requests.extend(["scan 0 count 9999", "dbsize"].map(words));
            pair.check(&requests, &format!("round {round} of seed {seed}"));
        }
    }
}

const CASES: &str = "\
    get a, mget a b, smembers a, sinter a b, sintercard 1 a, srandmember a, srandmember a -2, smismember a x y, \
    sismember a x, scard a, sscan a 0, scan 0, dbsize, type a, ttl a, exists a, strlen a, flushdb, flushdb x, \
    spop a, spop a 1, spop a -1, spop a 1 2, srandmember a -2, sadd a x, srandmember a, srandmember a -3, \
    srandmember a 1 2, sscan a x, sscan a 0 count 0, sscan a 0 count x, sscan a 0 match, sscan a 0 type set, \
    sscan b 0 count 0, scan x, scan 0 count -1, scan 0 other 1, incrbyfloat a x, spop a, exists a, \
    sintercard 1 a limit, sintercard 1 a limit 1 limit x, sintercard 3 a b, \
    incrbyfloat f 10.5, incrbyfloat f -0.25, incrbyfloat f 5e3, incrbyfloat f -5010.25, incrbyfloat f inf, \
    incrbyfloat f nan, incrbyfloat f x, get f, spop f, spop f 0, srandmember f 0, \
    set f 1 ex 5 ex 9000, ttl f, set f 1 ex 5 px 5, set f 1 keepttl ex 5, set f 1 ex 5 keepttl, \
    pexpireat f 9223372036854775807, pexpiretime f, get f, \
    ping, ping a, ping a b, echo, select 15, select 16, select -1, select x, select 9999999999, select 0, \
    auth x, auth default x, auth other x, auth a b c, hello, hello 1, hello 4, hello x, hello 2 auth other x, \
    hello 2 auth default, hello 2 other, client, client other, client getname, client setname é, client setname n, \
    client getname, client setname, client id x, config, config get, config other, config get databases, \
    config get DATABASE?, config get nothing, command other, command info nothing, command count x, info nothing, \
    nothing, nothing a\r\nb, multi, multi, ping, select 1, set a 1, exec, get a, multi, client other, ping, exec, \
    multi, exec a, exec, multi, set a 2, discard, get a, multi, exec, hello 3 auth default x setname m, \
    client getname, get nothing, flushall, randomkey, set a 1, randomkey, getex a ex, getex a persist ex 5, \
    getex a ex 0, getex b ex 0, copy a a, copy a b other, copy a b db, copy a b db 9999999999, msetnx a 1 b, \
    sadd s x y, select 1, sadd t z, select 0, copy s s db 1, select 1, smembers s, select 0, \
    msetnx c 1 c 2, get c, watch a, multi, watch b, get a, exec, watch a b, set a 2, multi, set b 1, exec, get b, \
    watch a, set a 3, unwatch, multi, unwatch, exec, watch a, set a 4, multi, discard, multi, exec, watch a, exec, \
    set a 5, multi, select 2, exec, get a, watch a, flushdb, multi, exec, multi, set a 1, flushall, set b 1, keys *, \
    randomkey, dbsize, exec, select 3, watch b, multi, reset, exec, get b, client getname, get nothing, reset a";

#[test]
fn chosen_commands_get_the_replies_of_redis() {
    for protocol in [2, 3] {
        let unskew = Unskew::start();
        let redis = Redis::start();
        let mut pair = Pair::new(&unskew, &redis, protocol);
        let long = format!("{0} {0} {0}", "x".repeat(200));
        for case in CASES.split(", ").chain([&long[..], &long[150..]]) {
            pair.check(&[words(case)], &format!("RESP{protocol}"));
        }
    }
}

/// On other machines Redis's `long double` is another type.
#[cfg(target_arch = "x86_64")]
#[test]
fn floats_are_read_added_and_printed_as_redis_does() {
    let unskew = Unskew::embedded();
    let redis = Redis::start();
    let mut pair = Pair::new(&unskew, &redis, 2);
    let chosen = "0.1 0.2 9007199254740993 0 -0 1e-17 5e-18 -4e-18 0x1p-18 0x3p-18 18446744073709551617 1e4932 1.2e4932 \
        1e-4940 1e-4960 0e99999999999 1e99999999999 .5 5. . +1 ++1 1e 1e+ 0x 0x.8 0X1F 0x1p 0x1.8P+3 1_0 infinity -INF infi";
    let rng = &mut Rng::with_seed(1);
    let random =
        (0..400).map(|_| format!("{}.{}e{}", rng.i64(..) >> rng.u8(..64), rng.u32(..), rng.i8(-30..20)));
    let numbers: Vec<_> = chosen.split(' ').map(String::from).chain(random).collect();
    let mut requests = Vec::new();
    for [first, second] in numbers.array_windows() {
        let lines = [format!("set f {first}"), "incrbyfloat f 0".into(), format!("incrbyfloat f {second}")];
        requests.extend(lines.map(|line| words(&line)));
    }
    pair.check(&requests, "floats");
}

#[test]
fn every_command_has_the_arity_and_keys_that_it_has_in_redis() {
    let unskew = Unskew::start();
    let redis = Redis::start();
    let mut theirs = redis.client();
    for ours in unskew.client().call("command").items().into_iter().map(Frame::items) {
        let theirs = theirs.call(&format!("command info {}", &ours[0].text()[1..])).items().remove(0).items();
        let facts = |info: &[Frame]| {
            (info.len(), info[..2].to_vec(), info[2].text().contains("+write"), info[3..6].to_vec())
        };
        assert_eq!(facts(&ours), facts(&theirs));
    }
}

#[test]
fn inline_commands_and_broken_frames_get_the_replies_of_redis() {
    let unskew = Unskew::start();
    let redis = Redis::start();
    let check = |bytes: &[u8], ending: &[u8]| {
        let [ours, theirs] = [unskew.client(), redis.client()].map(|mut client| {
            client.write(&[bytes, ending].concat()).unwrap();
            client.read_to_end()
        });
        assert_eq!(ours, theirs, "{:.80}", bytes.escape_ascii().to_string());
    };
    let frames = "*0\r\n*-1\r\n\r\n\nping\n|ping\r\n*x\r\n|*\r\n|*01\r\n|*9999999999\r\n|*1\r\n*1\r\n|*1\r\n\r\n|*1\r\n$-1\r\n|\
        *1\r\n$x\r\n|*1\r\n$9999999999\r\n|*1\r\n$4\r\npingxx|*1\r\n$0\r\n\r\n|multi\r\nping\r\n|$4\r\nping\r\n";
    frames.split('|').for_each(|frame| check(frame.as_bytes(), b"quit\r\n"));
    for (start, before) in [("", 0), ("*", 1), ("*1\r\n$", 1)] {
        check(start.as_bytes(), &vec![b'1'; (64 << 10) + 1 - before]);
    }
    let rng = &mut Rng::with_seed(1);
    for _ in 0..400 {
        let pieces = ["\"", "\"", "'", "'", "\\", "\\x41", "\\x4", "\\n", "a", "b", " ", "\t", "\r"];
        let line: String = (0..rng.usize(..7)).map(|_| rng.choice(pieces).unwrap()).collect();
        check(format!("echo {line}\r\n").as_bytes(), b"quit\r\n");
    }
}
