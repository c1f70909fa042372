//! Random requests over a few keys, whose replies depend on neither chance nor the exact time.

use fastrand::Rng;

use crate::client::Request;

/// A word in capitals stands for a choice, one with `?` may be left out, and one with `+` repeats.
const FORMS: &str = "\
    sadd KEY MEMBER+, sadd KEY MEMBER+, sadd KEY MEMBER+, sadd KEY MEMBER, sadd KEY MEMBER, sadd KEY MANY, \
    srem KEY MEMBER+, srem KEY MEMBER, sismember KEY MEMBER, smismember KEY MEMBER+, scard KEY, smembers KEY, \
    sinter KEY+, sunion KEY+, sdiff KEY+, sinterstore KEY KEY+, sunionstore KEY KEY+, sdiffstore KEY KEY+, \
    sintercard 2 KEY KEY, sintercard 1 KEY limit NUMBER, sintercard NUMBER KEY+, smove KEY KEY MEMBER, \
    smove KEY KEY MEMBER, spop KEY WHOLE, srandmember KEY WHOLE, sscan KEY 0 count 9999 match PATTERN, \
    get KEY, mget KEY+, strlen KEY, set KEY VALUE, set KEY VALUE OPTION+, set KEY VALUE OPTION? ex SECONDS, \
    set KEY VALUE px MILLIS OPTION?, set KEY VALUE OPTION? exat WHEN OPTION?, set KEY VALUE pxat WHEN_MILLIS, \
    setnx KEY VALUE, setex KEY SECONDS VALUE, psetex KEY MILLIS VALUE, mset KEY VALUE KEY VALUE?, getdel KEY, \
    append KEY VALUE, incr KEY, decr KEY, incrby KEY NUMBER, decrby KEY NUMBER, \
    getset KEY VALUE, getex KEY, getex KEY ex SECONDS, getex KEY pxat WHEN_MILLIS, getex KEY persist OPTION?, \
    msetnx KEY VALUE KEY VALUE?, setrange KEY PLACE VALUE, getrange KEY PLACE NUMBER, getrange KEY NUMBER PLACE, \
    rename KEY KEY, renamenx KEY KEY, copy KEY KEY replace?, copy KEY KEY db DATABASE replace?, touch KEY+, \
    keys PATTERN, \
    del KEY+, unlink KEY, exists KEY+, type KEY, expire KEY SECONDS IF?, pexpire KEY MILLIS IF?, \
    expireat KEY WHEN IF? IF?, pexpireat KEY WHEN_MILLIS IF?, persist KEY, ttl KEY, pttl KEY, expiretime KEY, \
    pexpiretime KEY, scan 0 count 9999 match PATTERN, scan 0 count 9999 type TYPE, RARE";

/// Each stands alone, or is cut short.
const RARE: &str = "flushdb,flushall async,select 0,select 1,ping,echo a,nothing a b,get,ttl a b,discard,multi,exec,exec a,unwatch";

pub fn request(rng: &mut Rng) -> Request {
    let mut request = Vec::new();
    for word in pick(rng, FORMS).split_whitespace() {
        let times = match word.as_bytes() {
            [.., b'?'] => rng.usize(..2),
            [.., b'+'] => rng.usize(1..4),
            _ => 1,
        };
        (0..times).for_each(|_| request.extend(expand(rng, word.trim_end_matches(['?', '+']))));
    }
    if rng.u8(..4) == 0 {
        request[0].make_ascii_uppercase();
    }
    request
}

fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    rng.choice(choices.split(',').collect::<Vec<_>>()).unwrap()
}

fn expand(rng: &mut Rng, word: &'static str) -> Request {
    let text = match word {
        "KEY" | "MEMBER" | "VALUE" if rng.u8(..12) == 0 => return vec![b"\xff\0\r\n".to_vec()],
        "MANY" => return (0..rng.usize(1..400)).map(|_| format!("m{}", rng.u16(..600)).into()).collect(),
        "RARE" => return crate::client::words(pick(rng, RARE)),
        // Far apart, so that no comparison of two turns on the moment at which they were set.
        "SECONDS" if rng.u8(..4) > 0 => &format!("{}000", rng.u32(1..1_000_000)),
        "MILLIS" if rng.u8(..4) > 0 => &format!("{}000000", rng.u32(1..1_000_000)),
        "SECONDS" | "MILLIS" => pick(rng, "0,-1,x,9223372036854775807,-9223372036854775808"),
        "WHEN" => pick(rng, "9000000000,9000000001,9000000002,1,0,-1,1.5,9223372036854776"),
        "WHEN_MILLIS" => pick(rng, "9000000000000,9000000000499,9000000001500,1,0"),
        "KEY" => pick(rng, "a,b,c,d,e,"),
        "MEMBER" => pick(rng, "m1,m2,m3,m4,7,-7,a b,"),
        "VALUE" => pick(rng, "1,-5,0,007,text,,9223372036854775807,-9223372036854775808"),
        "NUMBER" => {
            pick(rng, "0,1,2,3,-1,+1,-0,x,,9223372036854775807,-9223372036854775808,9223372036854775808")
        }
        "WHOLE" => pick(rng, "0,9999,9999,x,-9223372036854775808"),
        "OPTION" => pick(rng, "nx,XX,get,GET,keepttl,ex,other"),
        "IF" => pick(rng, "nx,xx,gt,GT,lt,LT,other"),
        "PLACE" => pick(rng, "0,1,2,5,30,-1,-2,-30,x"),
        "DATABASE" => pick(rng, "0,1,1,16,x"),
        "TYPE" => pick(rng, "set,STRING,list"),
        "PATTERN" => &(0..rng.usize(1..5))
            .map(|_| pick(rng, "*,*,?,m,1,[,],[^,[1-3],[c-a],-,\\,a"))
            .collect::<String>(),
        literal => literal,
    };
    vec![text.into()]
}
