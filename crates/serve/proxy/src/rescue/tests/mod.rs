mod cassandra;
mod model;
mod through_proxy;

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{join, join_all};
use unskew_cql::{Native, Type};
use unskew_fuzz::{Rng, pick};

use self::model::{Model, Position};
use super::*;
use crate::Role;
use crate::statements::{Column, Table, TableId};
use crate::wire::{Put, Value, Values, Version, consistency, flags};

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

fn table(first: Native, is_descending: bool, statics: Vec<String>) -> Arc<Table> {
    let column = |name: &str, kind| Column { name: name.into(), kind: Type::Native(kind), is_descending };
    let clustering = vec![column("id", first), column("seq", Native::BigInt)];
    Arc::new(Table {
        id: TableId::new("k", "t"),
        key: vec![column("room", Native::Int)],
        clustering,
        statics,
    })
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
            table: table(Native::BigInt, model.is_descending, Vec::new()),
        }
    }

    async fn rescue(&self, rescuer: &Rescuer) -> Option<Page> {
        let Ok(Request::Query { text, .. }) = Request::parse(&self.request) else { unreachable!() };
        let partition = Partition::new(&self.table, [&[0, 0, 0, 1][..]].into_iter());
        rescuer.rescue(self, &Parsed::new(text, Some("k")), &partition).await.ok()?.as_ref().map(Page::of)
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
    Arc::new(Model::new((0..170).map(|id| ((id, 0), id < 20)), true, 100))
}

fn rescuer() -> Rescuer {
    Rescuer::new(Env::simulated(1))
}

fn queries(model: &Model) -> usize {
    model.queries.swap(0, Ordering::Relaxed)
}

/// Runs of live and of deleted rows, close together and far apart. One `id` may have many rows.
fn random_rows(rng: &mut Rng, is_deep: bool) -> Vec<(Position, bool)> {
    let mut rows = Vec::new();
    let mut start = unskew_fuzz::number(rng) as i64;
    let id = start;
    for _ in 0..rng.usize(1..6) {
        let step = pick(rng, &[1, 1, 7, 5_000, 1 << 40]);
        let live_share = pick(rng, &[0, 0, 1, 5, 10]);
        for _ in 0..rng.usize(1..25) {
            start = start.wrapping_add(step);
            let at = if is_deep { (id, start) } else { (start, rng.i64(0..2)) };
            rows.push((at, rng.u32(..10) < live_share));
            if !is_deep && rng.u32(..8) == 0 {
                rows.push(((start, 2), rng.bool()));
            }
        }
    }
    rows
}

/// A statement whose terms are literals, or markers with their values.
struct RandomSelect {
    text: String,
    named: bool,
    count: u16,
    encoded: Vec<u8>,
}

impl RandomSelect {
    fn new(rng: &mut Rng, rows: &[(Position, bool)], is_deep: bool) -> Self {
        let text = "SELECT v /* ? */ FROM t WHERE".into();
        let mut select = Self { text, named: rng.u32(..4) == 0, count: 0, encoded: Vec::new() };
        let column = if is_deep { "seq" } else { "id" };
        let mut conditions = vec![("room =".to_owned(), 1)];
        conditions.extend(is_deep.then(|| ("id =".into(), rows[0].0.0)));
        for operators in [[">", ">="], ["<", "<="]] {
            let (id, seq) = pick(rng, rows).0;
            let bound = (format!("{column} {}", pick(rng, &operators)), if is_deep { seq } else { id });
            conditions.extend((rng.u32(..3) == 0).then_some(bound));
        }
        rng.shuffle(&mut conditions);
        for (at, (condition, number)) in conditions.into_iter().enumerate() {
            select.text += if at == 0 { "" } else { " AND" };
            select.add(rng, &condition, number, Value::Set(&number.to_be_bytes()));
        }
        select.text += pick(rng, &["", "", " ORDER BY id ASC", " ORDER BY id DESC"]);
        for (clause, chance) in [("PER PARTITION LIMIT", 5), ("LIMIT", 2)] {
            let limit = rng.i32(1..20);
            let bytes = limit.to_be_bytes();
            let value = if rng.u32(..8) == 0 { Value::Unset } else { Value::Set(&bytes) };
            if rng.u32(..chance) == 0 {
                select.add(rng, clause, limit.into(), value);
            }
        }
        select.text += pick(rng, &["", ";", " -- the end"]);
        select
    }

    fn add(&mut self, rng: &mut Rng, before: &str, number: i64, value: Value) {
        if rng.bool() {
            return self.text += &format!(" {before} {number}");
        }
        let name = format!("v{}", self.count);
        self.text += &if self.named { format!(" {before} :{name}") } else { format!(" {before} ?") };
        if self.named {
            self.encoded.put_string(&name);
        }
        self.encoded.put_value(value);
        self.count += 1;
    }
}

#[tokio::test(start_paused = true)]
async fn every_page_is_that_of_a_database_with_no_threshold() {
    let mut rescued = 0;
    let mut over_budget = 0;
    let mut seeds = 0;
    for seed in unskew_fuzz::seeds(300) {
        let rng = &mut seed.rng();
        let is_deep = rng.u32(..5) == 0;
        let rows = random_rows(rng, is_deep);
        let strict = Arc::new(Model::new(rows.clone(), rng.bool(), rng.usize(6..12)));
        let lenient = Model::new(rows.clone(), strict.is_descending, usize::MAX);
        let select = RandomSelect::new(rng, &rows, is_deep);
        let values =
            Values { count: select.count, named: select.named && select.count > 0, encoded: &select.encoded };
        let page_size = pick(rng, &[None, Some(0), Some(1), Some(3), Some(10), Some(5_000)]);
        let mut state = None;
        loop {
            let parameters =
                Parameters { values, page_size, paging_state: state.as_deref(), ..Default::default() };
            let client = Client::new(&strict, &select.text, parameters);
            let expected = Page::of(&lenient.answer(&client.request));
            if is_tombstone_failure(&strict.answer(&client.request)) {
                let rescuer = rescuer();
                let page = client.rescue(&rescuer).await;
                if rescuer.queues.lock().values().any(|queue| queue.is_paused(&rescuer.env)) {
                    over_budget += 1;
                } else {
                    assert_eq!(page.as_ref(), Some(&expected), "{}", select.text);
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
    assert!(rescued >= seeds / 3 && over_budget <= 1 + rescued / 20, "{rescued} rescued, {over_budget} not");
}

#[tokio::test(start_paused = true)]
async fn a_write_during_a_rescue_hides_and_repeats_no_other_row() {
    let all = "SELECT * FROM t WHERE room = 1";
    for is_live in [true, false] {
        for millis in 0..160 {
            let model = Arc::new(Model::new((0..170).map(|id| ((id, 0), id < 20)), true, 100));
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
    let rescuer = rescuer();
    let client =
        |time| Client::new(&model, NEWEST, Parameters { timestamp: Some(time), ..Default::default() });
    let before = client(0).rescue(&rescuer).await.unwrap();
    let one = queries(&model);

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
    let rescuer = rescuer();
    let mut clients = [(); 4].map(|()| Client::new(&model, NEWEST, Parameters::default()));
    clients[0].rescue(&rescuer).await.unwrap();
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
    let model = Arc::new(Model::new(runs, false, 5));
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
        "SELECT * FROM t WHERE room = 1 AND id IN (1, 2)",
        "SELECT * FROM t WHERE room = 1 AND (id, seq) > (1, 2)",
        "SELECT * FROM t WHERE room = 1 AND id = 1 AND seq = 2",
    ];
    let plain = || Client::new(&model, NEWEST, Parameters::default());
    let others = [
        Client::new(&model, NEWEST, Parameters { consistency: consistency::SERIAL, ..Default::default() }),
        Client { request: Envelope { flags: flags::TRACING, ..plain().request }, ..plain() },
        Client { table: table(Native::Text, true, Vec::new()), ..plain() },
    ];
    for client in
        statements.map(|text| Client::new(&model, text, Parameters::default())).into_iter().chain(others)
    {
        assert_eq!((client.rescue(&rescuer()).await, queries(&model)), (None, 0));
    }

    let with_statics = Client { table: table(Native::BigInt, true, vec!["topic".into()]), ..plain() };
    assert!(with_statics.rescue(&rescuer()).await.is_some());
    model.rows.lock().retain(|_, is_live| !*is_live);
    assert_eq!(with_statics.rescue(&rescuer()).await, None);
    assert_eq!(plain().rescue(&rescuer()).await.unwrap().count, 0);
}

#[test]
fn a_number_gives_back_the_literal_that_has_it() {
    use Native::*;
    for native in [TinyInt, SmallInt, Int, BigInt, VarInt, Timestamp, Date, Time, TimeUuid] {
        let kind = Type::Native(native);
        let axis = axis::Axis::of(&kind).unwrap();
        for number in [*axis.whole.start(), axis.whole.end() / 3, *axis.whole.end()] {
            let value = kind.from_literal(&axis.literal(number)).unwrap();
            assert_eq!(axis.number(&value), Some(number), "{native:?}");
        }
    }
}
