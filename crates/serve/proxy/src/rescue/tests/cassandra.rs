//! Compares the whole proxy with the same table on a Cassandra whose threshold is never reached.
//!
//! Cassandra warns of a read that passes 1,000 tombstones. [`Strict`] stands between it and the proxy, and makes that
//! warning a failure. So the proxy meets a database with a low threshold, which counts tombstones as Cassandra does.

use std::net::SocketAddr;

use super::axis::Axis;
use super::select::Point;
use super::*;
use crate::protect::{self, Protection, Rescues};
use crate::testing::{Client, Proxy, cell_of, error_of, outcome};
use crate::wire::Values;
use crate::{Call, Layer, relay};

pub fn address() -> String {
    let url = std::env::var("UNSKEW_TEST_STORE").expect("run `cargo xtask test-cassandra`");
    let host = url.trim_start_matches("cql://").split(['/', ',']).next().unwrap();
    if host.contains(':') { host.into() } else { format!("{host}:9042") }
}

struct Strict;

impl Layer for Strict {
    fn call(self: Arc<Self>, call: Call) {
        call.forward_then(|call, answer| {
            let is_warned = Response::parse(&answer).unwrap().warnings.concat().contains("tombstone cells");
            call.answer(if is_warned { tombstone_failure(answer.version) } else { answer });
        });
    }
}

/// A keyspace of its own, and the way to it both direct and through the proxy.
struct Site {
    keyspace: String,
    direct: Client,
    database: SocketAddr,
    protection: Arc<Protection>,
    proxy: Proxy,
    _kept: (Proxy, tempfile::TempDir),
}

impl Site {
    async fn open() -> Self {
        let database = tokio::net::lookup_host(address()).await.unwrap().next().unwrap();
        let before = |node: SocketAddr| relay::Config::new(vec![node.to_string()]);
        let strict = Proxy::start(before(database), Arc::new(Strict)).await;
        let folder = tempfile::tempdir().unwrap();
        let protection =
            Protection::new(protect::Config::new(folder.path().join("blocks")), Env::system()).unwrap();
        let proxy = Proxy::start(before(strict.address), protection.clone()).await;
        let direct = Client::start(database, Version::V5, None).await;
        let keyspace = format!("rescue_{:x}", Env::system().random());
        let mut site = Self { keyspace, direct, database, protection, proxy, _kept: (strict, folder) };
        let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
        site.run(&format!("CREATE KEYSPACE {} WITH replication = {replication}", site.keyspace)).await;
        site.run(&format!("USE {}", site.keyspace)).await;
        site
    }

    async fn run(&mut self, text: &str) {
        assert_eq!(error_of(&self.direct.query(text).await), None, "{text}");
    }

    async fn close(mut self) {
        self.run(&format!("DROP KEYSPACE {}", self.keyspace)).await;
    }

    fn rescues(&self) -> Rescues {
        self.protection.totals().rescues
    }

    async fn create(&mut self, name: &str, table: &Table) {
        let Type::Native(id) = table.clustering[0].kind else { unreachable!() };
        let [first, second] =
            [0, 1].map(|at| if table.clustering[at].is_descending { "DESC" } else { "ASC" });
        let columns = format!("room int, id {}, seq bigint, v int, topic text static", id.name());
        let order = format!("CLUSTERING ORDER BY (id {first}, seq {second})");
        self.run(&format!("CREATE TABLE {name} ({columns}, PRIMARY KEY (room, id, seq)) WITH {order}")).await;
    }

    async fn client(&self, address: SocketAddr, version: Version) -> Client {
        let mut client = Client::start(address, version, None).await;
        assert_eq!(error_of(&client.query(&format!("USE {}", self.keyspace)).await), None);
        client
    }

    /// Each page must be the database's own, with its paging state. So either can go on from the other's.
    async fn compare(&self, rng: &mut Rng, text: &str, values: Values<'_>) {
        let version = pick(rng, &[Version::V4, Version::V5]);
        let mut direct = self.client(self.database, version).await;
        let mut proxy = self.client(self.proxy.address, version).await;
        let prepared = proxy.ask(Request::Prepare { text, keyspace: None }.encode(version)).await;
        let Outcome::Prepared(prepared) = outcome(&prepared) else {
            panic!("{text}: {:?}", error_of(&prepared))
        };
        let is_prepared = rng.bool();
        let page_size = pick(rng, &[None, Some(2), Some(7), Some(5_000)]);
        let mut state = None;
        loop {
            let paging_state = state.as_deref();
            let parameters = Parameters {
                consistency: consistency::ONE,
                values,
                page_size,
                paging_state,
                ..Default::default()
            };
            let plain = Request::Query { text, parameters }.encode(version);
            let execute = Request::Execute {
                id: prepared.id,
                result_metadata_id: prepared.result_metadata_id,
                parameters: Parameters { skip_metadata: true, ..parameters },
            };
            let expected = Page::of(&direct.ask(plain.clone()).await);
            let answer = proxy.ask(if is_prepared { execute.encode(version) } else { plain }).await;
            assert_eq!(error_of(&answer), None, "{text}: {:?}", self.rescues());
            let mut page = Page::of(&answer);
            if is_prepared && page.specs.is_empty() {
                page.specs.clone_from(&expected.specs);
            }
            assert_eq!(page, expected, "{text}, {page_size:?} a page");
            state = expected.paging_state;
            if state.is_none() {
                return;
            }
        }
    }
}

fn list(numbers: std::ops::Range<i64>, literal: impl Fn(i64) -> String) -> String {
    numbers.map(literal).collect::<Vec<_>>().join(", ")
}

/// Writes live rows at both ends of the type and among tombstones of every kind. Returns where they are.
async fn fill(site: &mut Site, rng: &mut Rng, name: &str, kind: &Type) -> Vec<Point> {
    let axis = Axis::of(kind).unwrap();
    let id = |number| kind.literal(&axis.least(number)).unwrap();
    let (least, greatest) = axis.whole.clone().into_inner();
    let parts = axis.first_parts(&axis.whole, Env::system().now());
    // It is near the centre, where few cuts reach it.
    let narrowest = parts.iter().min_by_key(|part| part.end().abs_diff(*part.start())).unwrap();
    let base = *narrowest.start() + rng.i64(1..50);
    let delete = format!("DELETE FROM {name} WHERE room = 1 AND");
    let seqs = |count| list(0..count, |seq| seq.to_string());
    site.run(&format!("{delete} id IN ({}) AND seq IN ({})", list(base..base + 40, id), seqs(20))).await;
    // A `timeuuid` is not cut within one tick.
    let (heavy, rows) =
        if axis.only(base).is_some() { (pick(rng, &[base, base + 50]), 1_100) } else { (base, 600) };
    site.run(&format!("{delete} id = {} AND seq IN ({})", id(heavy), seqs(rows))).await;
    site.run(&format!("{delete} id > {} AND id <= {}", id(base + 10), id(base + 30))).await;
    site.run(&format!("{delete} id IN ({}) AND seq > 3 AND seq < 9", list(base..base + 45, id))).await;
    let expire = format!("UPDATE {name} USING TTL 1 SET v = 1 WHERE room = 1 AND");
    site.run(&format!("{expire} id IN ({}) AND seq IN ({})", list(base + 55..base + 65, id), seqs(40))).await;

    let mut points = Vec::new();
    let near: Vec<_> = (0..8).map(|_| base + rng.i64(-1..70)).collect();
    for number in [least, greatest, heavy, heavy, heavy, heavy].into_iter().chain(near) {
        let value = if rng.bool() { axis.least(number) } else { axis.greatest(number) };
        let any = rng.i64(0..1_100);
        let seq = pick(rng, &[i64::MIN, i64::MAX, 5, any, any]);
        let row = format!("1, {}, {seq}, {}, 'a'", kind.literal(&value).unwrap(), rng.u32(..2));
        site.run(&format!("INSERT INTO {name} (room, id, seq, v, topic) VALUES ({row})")).await;
        points.push([value, seq.to_be_bytes().into()]);
    }
    // The axis has no number for these.
    let beyond = match kind {
        Type::Native(Native::VarInt) => &["-99999999999999999999", "99999999999999999999"][..],
        Type::Native(Native::BigInt) => &["blobAsBigint(0x)"],
        _ => &[],
    };
    for id in beyond {
        site.run(&format!("INSERT INTO {name} (room, id, seq) VALUES (1, {id}, 0)")).await;
    }
    points
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn every_page_is_that_of_cassandra_with_no_threshold() {
    for seed in unskew_fuzz::seeds(1) {
        let rng = &mut seed.rng();
        let mut site = Site::open().await;
        let mut tables = Vec::new();
        for native in NUMBERED {
            let name = format!("t_{}", native.name());
            let table = table(native, [rng.bool(), rng.bool()], Vec::new());
            site.create(&name, &table).await;
            tables.push((fill(&mut site, rng, &name, &table.clustering[0].kind).await, name, table));
        }
        // Until the last cells have expired.
        tokio::time::sleep(Duration::from_secs(2)).await;
        for (points, name, table) in &tables {
            for _ in 0..6 {
                let selectors =
                    pick(rng, &["*", "JSON *", "v AS id, seq, writetime(v)", "topic, toJson(id)"]);
                let select =
                    RandomSelect::new(rng, &format!("SELECT {selectors} FROM {name}"), table, points);
                site.compare(rng, &select.text, select.values()).await;
            }
        }
        assert!(site.rescues().answered >= 15, "{:?}", site.rescues());
        site.close().await;
    }
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn filters_functions_texts_and_a_new_table_of_the_same_name_are_followed() {
    let rng = &mut Rng::with_seed(0);
    let mut site = Site::open().await;
    let columns = "room int, kind text, at timestamp, v int, topic text static, PRIMARY KEY (room, kind, at)";
    let times = list(0..1_100, |at| at.to_string());
    let statements = [
        "* FROM t WHERE room = 1 AND kind IN ('b', 'é', '', 'it''s', 'b') AND at >= (timestamp) '1970-01-01' - 1d",
        "* FROM t WHERE room = 1 AND kind IN ('it''s', 'b') AND at < '1971-01-01' ORDER BY kind DESC",
        "* FROM t WHERE room = 1 AND kind = 'it''s' AND at > toTimestamp(minTimeuuid(-5))",
        "* FROM t WHERE room = 1 AND (kind) = ('it''s') AND (at) > ('1969-01-01')",
        "* FROM t WHERE room = 1 AND kind = 'it''s' AND v = 1 LIMIT 3 ALLOW FILTERING",
        "* FROM t WHERE room = 1 AND kind = 'it''s' AND v = 7 ALLOW FILTERING",
    ];
    for order in ["ASC", "DESC"] {
        site.run("DROP TABLE IF EXISTS t").await;
        site.run(&format!("CREATE TABLE t ({columns}) WITH CLUSTERING ORDER BY (kind ASC, at {order})"))
            .await;
        site.run(&format!("DELETE FROM t WHERE room = 1 AND kind = 'it''s' AND at IN ({times})")).await;
        let rows = "kind IN ('', 'a', 'b', 'it''s', 'é') AND at IN (-1, 500, 9000)";
        site.run(&format!("UPDATE t SET v = 1, topic = 'a' WHERE room = 1 AND {rows}")).await;
        for rest in statements {
            site.compare(rng, &format!("SELECT {rest}"), Values::default()).await;
        }
    }
    assert!(site.rescues().answered >= 6, "{:?}", site.rescues());

    let mut proxy = site.client(site.proxy.address, Version::V5).await;
    assert!(is_tombstone_failure(&proxy.query("SELECT count(*) FROM t WHERE room = 1").await));
    assert_eq!(site.rescues().unsupported, 1);
    site.close().await;
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_literal_has_the_bytes_that_cassandra_gives_it() {
    let cases: [(&str, &[&str]); 12] = [
        ("int", &["007", "-0", "- 7", "(7)", "(int) ((7))"]),
        ("varint", &["128", "-129", "00"]),
        ("decimal", &["1.50", "1.", "-0.0", "15E-1", "1e3"]),
        ("float", &["1.1", "16777217", "-0.0", "NaN", "-NaN", "-Infinity", "1e40"]),
        ("text", &["$$it's$$", "(varchar) 'a''b'", "'/* \\'"]),
        ("inet", &["'::ffff:1.2.3.4'", "'::1'"]),
        ("time", &["'1:2:3'", "'01:02:03.5'", "'5'"]),
        ("date", &["'0001-01-01'", "'2147483648'"]),
        ("timestamp", &["'2027-1-5 9:00Z'", "'2027-01-15T08:00:00.5+01:00'", "'2027-01-15+0100'", "'-5'"]),
        ("frozen<map<int, int>>", &["{2: 1, 1: 3}", "(frozen<map<int, int>>) {(1): (int) 1}"]),
        ("frozen<tuple<boolean, int>>", &["(true)", "(true, null)", "((true), 1)"]),
        ("frozen<place>", &["{zip: 1}", "('a', 1)"]),
    ];
    let mut site = Site::open().await;
    site.run("CREATE TYPE place (city text, zip int)").await;
    let fields = vec![("city".into(), "text".into()), ("zip".into(), "int".into())];
    let user_types = unskew_cql::UserTypes::from([("place".into(), fields)]);
    let columns: Vec<_> = cases.iter().enumerate().map(|(at, (name, _))| format!("c{at} {name}")).collect();
    let names = list(0..cases.len() as i64, |at| format!("c{at}"));
    site.run(&format!("CREATE TABLE t (k int, {}, PRIMARY KEY (k, {names}))", columns.join(", "))).await;
    let mut differences = Vec::new();
    let all =
        cases.iter().enumerate().flat_map(|(at, (_, literals))| literals.iter().map(move |one| (at, *one)));
    for (key, (at, literal)) in all.enumerate() {
        let mut row = cases.map(|(_, literals)| literals[0]);
        row[at] = literal;
        site.run(&format!("INSERT INTO t (k, {names}) VALUES ({key}, {})", row.join(", "))).await;
        let stored = cell_of(&site.direct.query(&format!("SELECT c{at} FROM t WHERE k = {key}")).await);
        let read = Type::parse(cases[at].0, &user_types).from_literal(literal);
        differences.extend((read.as_ref() != Some(&stored)).then_some((literal, read, stored)));
    }
    site.close().await;
    assert_eq!(differences, []);
}
