mod cassandra;
mod model;
mod select;
mod through_proxy;

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{join, join_all};
use unskew_cql::{Native, Type};
use unskew_fuzz::{Rng, pick};

use self::model::{Model, Position};
use self::select::RandomSelect;
use super::*;
use crate::Role;
use crate::statements::{Column, Table, TableId};
use crate::wire::{Failure, consistency, flags};
use crate::wire::{Parameters, Request};

const LATENCY: Duration = Duration::from_millis(1);
const NEWEST: &str = "SELECT * FROM t WHERE room = 1 LIMIT 10";

/// A connection to a model, with one request.
struct Client {
    model: Arc<Model>,
    request: Envelope,
    context: Arc<Context>,
    /// The connection is lost after so many queries.
    queries_left: AtomicUsize,
    table: Arc<Table>,
}

impl Caller for Client {
    fn request(&self) -> &Envelope {
        &self.request
    }

    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn send(&self, request: Envelope) -> BoxFuture<'static, Result<Envelope, Lost>> {
        let is_open = self.queries_left.fetch_sub(1, Ordering::Relaxed) > 0;
        let answer = is_open.then(|| self.model.answer(&request)).ok_or(Lost);
        Box::pin(async {
            tokio::time::sleep(LATENCY).await;
            answer
        })
    }
}

fn table(first: Native, descends: [bool; 2], statics: Vec<String>) -> Arc<Table> {
    let column = |name: &str, kind, is_descending| Column {
        name: name.into(),
        kind: Type::Native(kind),
        is_descending,
    };
    let key = vec![column("room", Native::Int, false)];
    let clustering = vec![column("id", first, descends[0]), column("seq", Native::BigInt, descends[1])];
    Arc::new(Table { id: TableId::new("k", "t"), key, clustering, statics })
}

impl Client {
    fn new(model: &Arc<Model>, text: &str, parameters: Parameters) -> Self {
        let version = Version::V5;
        let context =
            Context { node: ([127, 0, 0, 1], 0).into(), version, role: Role::Anonymous, keyspace: None };
        Self {
            model: model.clone(),
            request: Request::Query { text, parameters }.encode(version),
            context: context.into(),
            queries_left: usize::MAX.into(),
            table: table(Native::BigInt, model.descends, Vec::new()),
        }
    }

    async fn rescue(&self, rescuer: &Rescuer) -> Option<Page> {
        self.try_rescue(rescuer).await.ok()
    }

    async fn try_rescue(&self, rescuer: &Rescuer) -> Result<Page, Stop> {
        let Ok(Request::Query { text, .. }) = Request::parse(&self.request) else { unreachable!() };
        let partition = Partition::new(&self.table, [&[0, 0, 0, 1][..]].into_iter());
        rescuer.rescue(self, &Parsed::new(text, Some("k")), &partition).await.map(|answer| Page::of(&answer))
    }
}

#[derive(Debug, PartialEq)]
struct Page {
    count: usize,
    cells: Vec<u8>,
    specs: Vec<u8>,
    paging_state: Option<Vec<u8>>,
}

impl Page {
    fn of(answer: &Envelope) -> Self {
        let Outcome::Rows(rows) = Response::parse(answer).unwrap().outcome else { panic!("{answer:?}") };
        let paging_state = rows.metadata.paging_state.map(Vec::from);
        Self { count: rows.count, cells: rows.cells.into(), specs: rows.metadata.specs.into(), paging_state }
    }
}

/// 20 live rows under 150 deleted ones, of which a read may pass 100.
fn purged() -> Arc<Model> {
    Arc::new(Model::new((0..170).map(|id| ((id, 0), id < 20)), [true; 2], 100))
}

fn rescuer() -> Rescuer {
    Rescuer::new(Env::simulated(1))
}

fn queries(model: &Model) -> usize {
    model.queries.swap(0, Ordering::Relaxed)
}

/// Runs of live and of deleted rows, close together and far apart. A run may lie within one `id`.
fn random_rows(rng: &mut Rng) -> Vec<(Position, bool)> {
    let mut rows = Vec::new();
    let mut id = unskew_fuzz::number(rng) as i64;
    for _ in 0..rng.usize(1..6) {
        let step = pick(rng, &[0, 1, 1, 7, 5_000, 1 << 40]);
        let live_share = pick(rng, &[0, 0, 1, 5, 10]);
        for _ in 0..rng.usize(1..25) {
            id = id.wrapping_add(step);
            let seq = if step == 0 { rng.i64(-30..30) } else { rng.i64(0..2) };
            rows.push(((id, seq), rng.u32(..10) < live_share));
        }
    }
    rows
}

fn random_select(rng: &mut Rng, rows: &[(Position, bool)], descends: [bool; 2]) -> RandomSelect {
    let encode = |((id, seq), _): &(Position, bool)| [id, seq].map(|number| number.to_be_bytes().into());
    let points: Vec<_> = rows.iter().map(encode).collect();
    RandomSelect::new(rng, "SELECT v /* ? */ FROM t", &table(Native::BigInt, descends, Vec::new()), &points)
}

#[tokio::test(start_paused = true)]
async fn every_page_is_that_of_a_database_with_no_threshold() {
    let mut rescued = 0;
    let mut over_budget = 0;
    let mut seeds = 0;
    for seed in unskew_fuzz::seeds(300) {
        let rng = &mut seed.rng();
        let rows = random_rows(rng);
        let strict = Arc::new(Model::new(rows.clone(), [rng.bool(), rng.bool()], rng.usize(6..12)));
        let lenient = Model::new(rows.clone(), strict.descends, usize::MAX);
        let select = random_select(rng, &rows, strict.descends);
        let values = select.values();
        let page_size = pick(rng, &[None, Some(0), Some(1), Some(3), Some(10), Some(5_000)]);
        let mut state = None;
        loop {
            let parameters =
                Parameters { values, page_size, paging_state: state.as_deref(), ..Default::default() };
            let client = Client::new(&strict, &select.text, parameters);
            let expected = Page::of(&lenient.answer(&client.request));
            if is_tombstone_failure(&strict.answer(&client.request)) {
                let page = client.try_rescue(&rescuer()).await;
                if page == Err(Stop::OverBudget) {
                    over_budget += 1;
                } else {
                    assert_eq!(page.as_ref(), Ok(&expected), "{}", select.text);
                    rescued += 1;
                }
            }
            state = expected.paging_state;
            if state.is_none() {
                break;
            }
        }
        seeds += 1;
    }
    assert!(rescued >= seeds / 4 && over_budget <= 1 + rescued / 20, "{rescued} rescued, {over_budget} not");
}

#[tokio::test(start_paused = true)]
async fn a_write_during_a_rescue_hides_and_repeats_no_other_row() {
    let all = "SELECT * FROM t WHERE room = 1";
    for is_live in [true, false] {
        for millis in 0..160 {
            let model = Arc::new(Model::new((0..170).map(|id| ((id, 0), id < 20)), [true; 2], 100));
            model.rows.lock().insert((19, 1), !is_live);
            let client = Client::new(&model, all, Parameters::default());
            let write = async {
                tokio::time::sleep(LATENCY * millis).await;
                model.rows.lock().insert((19, 1), is_live);
            };
            let page = join(client.rescue(&rescuer()), write).await.0.unwrap();
            let steady: Vec<_> =
                page.cells.chunks(20).filter(|row| row[19] == 0).map(|row| row[11]).collect();
            assert_eq!(steady, (0..20).rev().collect::<Vec<_>>(), "after {millis} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_shares_the_rescue_that_has_not_started() {
    let model = purged();
    let client =
        |time| Client::new(&model, NEWEST, Parameters { timestamp: Some(time), ..Default::default() });
    let before = client(0).rescue(&rescuer()).await.unwrap();
    let one = queries(&model);
    let rescuer = rescuer();

    let start = tokio::time::Instant::now();
    let crowd: Vec<_> = (0..100).map(client).collect();
    let late = async {
        tokio::time::sleep(LATENCY * (one as u32 - 1)).await;
        model.rows.lock().insert((1 << 40, 0), true);
        join_all(crowd.iter().map(|client| client.rescue(&rescuer))).await
    };
    let (first, late) = join(client(0).rescue(&rescuer), late).await;
    assert_eq!(first.as_ref(), Some(&before));
    assert!(late.iter().all(|page| page.as_ref().unwrap().cells[4..12] == (1i64 << 40).to_be_bytes()));
    let both = queries(&model);
    assert!(both < 3 * one, "{both} queries, where one rescue takes {one}");
    assert!(start.elapsed() >= LATENCY * both as u32, "two queries ran at once");
}

#[tokio::test(start_paused = true)]
async fn another_role_shares_nothing_and_a_lost_connection_costs_only_its_own_caller() {
    let model = purged();
    let mut clients = [(); 4].map(|()| Client::new(&model, NEWEST, Parameters::default()));
    clients[0].rescue(&rescuer()).await.unwrap();
    let rescuer = rescuer();
    let one = queries(&model);
    clients[1].queries_left = 5.into();
    clients[3].context =
        Context { role: Role::Named("other".into()), ..(*clients[3].context).clone() }.into();
    let pages = join_all(clients.iter().map(|client| client.rescue(&rescuer))).await;
    assert_eq!(pages.iter().map(Option::is_some).collect::<Vec<_>>(), [true, false, true, true]);
    assert_eq!(queries(&model), 3 * one + 5);
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_uses_up_the_budget_keeps_its_error_and_is_left_alone() {
    let runs = (0..100).flat_map(|run| (0..10).map(move |id| (((run << 40) + id, 0), false)));
    let model = Arc::new(Model::new(runs, [false; 2], 5));
    let rescuer = rescuer();
    let client = Client::new(&model, NEWEST, Parameters::default());
    for pause in [Duration::ZERO, PAUSE] {
        tokio::time::sleep(pause).await;
        assert_eq!(client.rescue(&rescuer).await, None);
        assert!((20..=1_000).contains(&queries(&model)));
        assert_eq!((client.rescue(&rescuer).await, queries(&model)), (None, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn what_slices_cannot_answer_keeps_its_error() {
    let model = purged();
    let statements = [
        "SELECT count(*) FROM t WHERE room = 1",
        "SELECT system.MAX(id) FROM t WHERE room = 1",
        "SELECT mine(id) FROM t WHERE room = 1",
        "SELECT DISTINCT room FROM t WHERE room = 1",
        "SELECT * FROM t WHERE room = 1 GROUP BY id",
        "SELECT * FROM t WHERE room = 1 AND (id, seq) IN ((1, 2), (3, 4))",
        "SELECT * FROM t WHERE room = 1 AND id != 2",
        "SELECT * FROM t WHERE room = 1 AND id = 1 AND seq = 2",
    ];
    let plain = || Client::new(&model, NEWEST, Parameters::default());
    let others = [
        Client::new(&model, NEWEST, Parameters { consistency: consistency::SERIAL, ..Default::default() }),
        Client { request: Envelope { flags: flags::TRACING, ..plain().request }, ..plain() },
        Client { table: table(Native::Text, [true; 2], Vec::new()), ..plain() },
    ];
    for client in
        statements.map(|text| Client::new(&model, text, Parameters::default())).into_iter().chain(others)
    {
        assert_eq!((client.try_rescue(&rescuer()).await, queries(&model)), (Err(Stop::Unsupported), 0));
    }

    let with_statics = Client { table: table(Native::BigInt, [true; 2], vec!["topic".into()]), ..plain() };
    assert!(with_statics.rescue(&rescuer()).await.is_some());
    model.rows.lock().retain(|_, is_live| !*is_live);
    assert_eq!(with_statics.rescue(&rescuer()).await, None);
    assert_eq!(plain().rescue(&rescuer()).await.unwrap().count, 0);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_comes_again_does_not_fail_on_the_same_slices() {
    let model =
        Arc::new(Model::new((0..170).map(|id| (((1 << 50) + (1 << 20) + id, 0), id < 20)), [true; 2], 100));
    let rescuer = rescuer();
    let client = Client::new(&model, NEWEST, Parameters::default());
    let failures = || model.failures.swap(0, Ordering::Relaxed);
    let first = client.rescue(&rescuer).await.unwrap();
    let at_first = failures();
    assert!(at_first > 0);
    assert_eq!((client.rescue(&rescuer).await, failures()), (Some(first), 0));
    tokio::time::sleep(Duration::from_micros(TRAIL_MICROS as u64)).await;
    assert_eq!((client.rescue(&rescuer).await.unwrap().count, failures()), (10, at_first));
}

/// As Cassandra reports that replicas have failed, with one of these codes each.
fn read_failure(version: Version, message: &str, reasons: &[u8]) -> Envelope {
    let mut details = vec![0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, reasons.len() as u8];
    if version == Version::V5 {
        details.extend(reasons.iter().flat_map(|reason| [4, 127, 0, 0, 1, 0, *reason]));
    }
    details.push(0);
    Envelope::failure(version, Failure { code: code::READ_FAILURE, message, details: &details })
}

fn tombstone_failure(version: Version) -> Envelope {
    read_failure(
        version,
        "Operation failed - 1 failures: READ_TOO_MANY_TOMBSTONES from /127.0.0.1:7000",
        &[1],
    )
}

#[test]
fn only_a_replicas_reason_starts_a_rescue() {
    let cases: [(_, &[u8], _); 3] = [
        (
            "2 failures: UNKNOWN from /10.0.0.1:7000, READ_TOO_MANY_TOMBSTONES from /10.0.0.2:7000",
            &[0, 1],
            true,
        ),
        ("1 failures: UNKNOWN from /10.0.0.1:7000", &[0], false),
        ("aborted the query k = 'READ_TOO_MANY_TOMBSTONES': READ_SIZE from /10.0.0.1:7000", &[4], false),
    ];
    for version in [Version::V4, Version::V5] {
        for (message, reasons, expected) in cases {
            assert_eq!(is_tombstone_failure(&read_failure(version, message, reasons)), expected, "{message}");
        }
        assert!(!is_tombstone_failure(&Envelope::error(version, code::INVALID, cases[0].0)));
    }
}

const NUMBERED: [Native; 9] = {
    use Native::*;
    [TinyInt, SmallInt, Int, BigInt, VarInt, Timestamp, Date, Time, TimeUuid]
};

#[test]
fn each_number_has_values_that_can_be_written() {
    for seed in unskew_fuzz::seeds(2_000) {
        let rng = &mut seed.rng();
        let kind = Type::Native(pick(rng, &NUMBERED));
        let axis = axis::Axis::of(&kind).unwrap();
        let number = (unskew_fuzz::number(rng) as i64).clamp(*axis.whole.start(), *axis.whole.end());
        for value in [axis.least(number), axis.greatest(number)] {
            assert_eq!(axis.number(&value), Some(number), "{kind:?}");
            assert!(kind.literal(&value).is_some(), "{kind:?} {number}");
        }
    }
}
