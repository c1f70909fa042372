//! The layer between real sockets and a mock node, whose tables all have the key `room text`.

mod blocks;
mod counting;
mod limit;
mod share;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::*;
use crate::testing::{self, Client, Database, DatabaseState, Proxy, Received, eventually, soon, waits};
use crate::testing::{cell_of, code_of};
use crate::wire::{Parameters, Put, Values, Version, consistency};

const LOBBY: &str = "SELECT * FROM a.m WHERE room = 'lobby'";
const BY_ROOM: &str = "SELECT * FROM a.m WHERE room = ?";
const WRITE: &str = "UPDATE a.m SET v = 1 WHERE room = 'lobby'";

struct Site {
    protection: Arc<Protection>,
    proxy: Proxy,
    database: Arc<Mutex<DatabaseState>>,
    config: crate::relay::Config,
    /// What reaches the database, but for the proxy's lookups.
    received: UnboundedReceiver<Received>,
    refusals: Arc<Refusals>,
    folder: tempfile::TempDir,
}

/// The lookups that the database refuses.
#[derive(Default)]
struct Refusals {
    tables: AtomicBool,
    statements: AtomicBool,
}

impl Site {
    async fn new() -> Self {
        Self::with(|_| {}).await
    }

    /// One read of a partition runs at once. So all others gather for as long as the test holds that one.
    async fn narrow() -> Self {
        Self::with(|config| config.partition_reads = 1).await
    }

    async fn with(adjust: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::new(folder.path().join("blocks.json"));
        adjust(&mut config);
        Self::around(Protection::new(config, Env::system()).unwrap(), folder).await
    }

    async fn around(protection: Arc<Protection>, folder: tempfile::TempDir) -> Self {
        let mut mock = Database::start().await;
        let config = mock.config();
        let database = mock.state.clone();
        let refusals = Arc::new(Refusals::default());
        let (sender, received) = unbounded_channel();
        let refused = refusals.clone();
        tokio::spawn(async move {
            loop {
                let received = mock.next().await;
                match look_up(&received, &mock.state.lock(), &refused) {
                    Some(answer) => received.answer(answer),
                    None => drop(sender.send(received)),
                }
            }
        });
        let proxy = Proxy::start(config.clone(), protection.clone()).await;
        Self { protection, proxy, database, config, received, refusals, folder }
    }

    /// The proxy forgets all but its file.
    async fn restart(&mut self) {
        self.protection = Protection::new(self.protection.config.clone(), Env::system()).unwrap();
        self.proxy = Proxy::start(self.config.clone(), self.protection.clone()).await;
    }

    /// Once it has one, the proxy knows the tables `a.m` and `b.m`.
    async fn client(&mut self) -> Client {
        let mut client = self.proxy.client().await;
        for keyspace in ["a", "b"] {
            self.served(&mut client, query(&format!("SELECT * FROM {keyspace}.m"))).await;
        }
        client
    }

    async fn next(&mut self) -> Received {
        soon(self.received.recv()).await.unwrap()
    }

    async fn is_quiet(&mut self) -> bool {
        waits(self.received.recv()).await
    }

    /// The request must reach the database, which answers with its text.
    async fn served(&mut self, client: &mut Client, request: Envelope) {
        client.send(1, request).await;
        let received = self.next().await;
        received.answer(received.echo());
        assert_eq!(cell_of(&client.receive().await), received.text.as_bytes());
    }

    /// A read that stays at the database until it is answered.
    async fn plug(&mut self, client: &mut Client, keyspace: &str) -> Received {
        client.send_query(999, &format!("SELECT plug FROM {keyspace}.m WHERE room = 'lobby'")).await;
        self.next().await
    }

    async fn change_table(&mut self, client: &mut Client, change: &str) {
        client.send_query(1, "ALTER TABLE a.m").await;
        let mut body = 5i32.to_be_bytes().to_vec();
        [change, "TABLE", "a", "m"].iter().for_each(|word| body.put_string(word));
        self.next().await.answer(Envelope::new(Version::V4, Opcode::RESULT, body));
        client.receive().await;
    }

    async fn until_held(&self, count: usize) {
        eventually(async || self.protection.held() == count).await;
    }

    /// Each listed partition, as `KEYSPACE:KEY=AMOUNT`.
    fn top(&self, order: Measure) -> String {
        let line = |tally: crate::partitions::Tally| {
            format!("{}:{}={}", tally.table.id.keyspace, tally.key.concat(), tally.figures[order])
        };
        self.protection.sketch().top(order, 9).into_iter().map(line).collect::<Vec<_>>().join(" ")
    }
}

fn look_up(received: &Received, state: &DatabaseState, refusals: &Refusals) -> Option<Envelope> {
    let version = received.request.version;
    let Ok(Request::Query { text, parameters }) = Request::parse(&received.request) else { return None };
    let value = |at| parameters.values.get(at).unwrap().bytes().unwrap();
    let row = |cells: &[&[u8]]| cells.iter().map(|cell| Some(cell.to_vec())).collect();
    let refusal = |is_refused: &AtomicBool| {
        is_refused.load(Relaxed).then(|| Envelope::error(version, code::UNAUTHORIZED, "no"))
    };
    let rows = |columns, rows: Option<testing::Row>| {
        testing::rows(version, "system.t", &vec!["c"; columns], rows.as_slice())
    };
    Some(match text.split(" FROM ").nth(1)?.split(' ').next()? {
        "system_schema.types" => rows(3, None),
        "system_schema.columns" => {
            let key = row(&[b"room", b"partition_key", &[0; 4], b"text", b"none"]);
            refusal(&refusals.tables).unwrap_or(rows(5, (value(1) == b"m").then_some(key)))
        }
        "system.prepared_statements" => {
            let found = state.prepared.get(value(0)).map(|(text, keyspace)| {
                row(&[text.as_bytes(), keyspace.as_deref().unwrap_or_default().as_bytes()])
            });
            refusal(&refusals.statements).unwrap_or(rows(2, found))
        }
        _ => return None,
    })
}

fn query(text: &str) -> Envelope {
    Request::query(text).encode(Version::V4)
}

fn execute(id: &[u8], room: &str) -> Envelope {
    let mut encoded = Vec::new();
    encoded.put_cell(Some(room.as_bytes()));
    let values = Values { count: 1, named: false, encoded: &encoded };
    let parameters = Parameters { values, consistency: consistency::ONE, ..Default::default() };
    Request::Execute { id, result_metadata_id: None, parameters }.encode(Version::V4)
}

fn numbered(number: usize) -> String {
    format!("{LOBBY} AND id = {number}")
}
