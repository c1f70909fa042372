//! Checks what the model takes for granted: that Cassandra accepts the slices, and carries its paging state across them.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BufMut;

use super::*;
use crate::wire::Failure;

pub fn address() -> String {
    let url = std::env::var("UNSKEW_TEST_STORE").expect("run `cargo xtask test-cassandra`");
    let host = url.trim_start_matches("cql://").split(['/', ',']).next().unwrap();
    if host.contains(':') { host.into() } else { format!("{host}:9042") }
}

/// A connection of version 4, on which chance fails some reads as if for tombstones.
struct Connection {
    socket: Mutex<TcpStream>,
    rng: Mutex<Rng>,
    request: Envelope,
    context: Arc<Context>,
}

impl Connection {
    fn open() -> Self {
        let socket = TcpStream::connect(address()).unwrap();
        let node = socket.peer_addr().unwrap();
        let context = Context { node, version: Version::V4, role: Role::Anonymous, keyspace: None }.into();
        let mut options = vec![0, 1];
        options.put_string("CQL_VERSION");
        options.put_string("3.0.0");
        let request = Envelope::new(Version::V4, Opcode::STARTUP, options);
        let connection = Self { socket: socket.into(), rng: Rng::with_seed(0).into(), request, context };
        assert_eq!(connection.exchange(&connection.request).opcode, Opcode::READY);
        connection
    }

    fn exchange(&self, request: &Envelope) -> Envelope {
        let mut socket = self.socket.lock();
        let mut frame = vec![4, 0, 0, 0, request.opcode.0];
        frame.put_u32(request.body.len() as u32);
        frame.put_slice(&request.body);
        socket.write_all(&frame).unwrap();
        let mut header = [0; 9];
        socket.read_exact(&mut header).unwrap();
        let mut body = vec![0; u32::from_be_bytes(header[5..].try_into().unwrap()) as usize];
        socket.read_exact(&mut body).unwrap();
        let answer = Envelope { flags: header[1], ..Envelope::new(Version::V4, Opcode(header[4]), body) };
        if let Outcome::Error(Failure { message, .. }) = Response::parse(&answer).unwrap().outcome {
            panic!("{message}, for {}", String::from_utf8_lossy(&request.body));
        }
        answer
    }

    fn run(&self, text: &str) {
        self.exchange(&Request::query(text).encode(Version::V4));
    }

    /// Rescues each page, and compares it with the database's own. Returns the number of rows.
    async fn compare(
        &mut self,
        table: &Arc<Table>,
        text: &str,
        values: Values<'_>,
        page_size: Option<i32>,
    ) -> usize {
        let partition = Partition::new(table, [&[0, 0, 0, 1][..]].into_iter());
        let mut state = None;
        let mut rows = 0;
        loop {
            let paging_state = state.as_deref();
            let parameters = Parameters {
                consistency: consistency::ONE,
                values,
                page_size,
                paging_state,
                ..Default::default()
            };
            self.request = Request::Query { text, parameters }.encode(Version::V4);
            let expected = Page::of(&self.exchange(&self.request));
            let rescued = rescuer().rescue(self, &Parsed::new(text, None), &partition).await.unwrap();
            assert_eq!(
                rescued.as_ref().map(Page::of).as_ref(),
                Some(&expected),
                "{text}, {page_size:?} a page"
            );
            rows += expected.count;
            state = expected.paging_state;
            if state.is_none() {
                return rows;
            }
        }
    }
}

impl Caller for Connection {
    fn request(&self) -> &Envelope {
        &self.request
    }

    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn send(&self, request: Envelope) -> BoxFuture<'static, Result<Envelope, Lost>> {
        let Ok(Request::Query { text, .. }) = Request::parse(&request) else { unreachable!() };
        let fails = !text.ends_with("system.local") && self.rng.lock().u32(..100) == 0;
        let failure = || Envelope::error(Version::V4, code::READ_FAILURE, "READ_TOO_MANY_TOMBSTONES");
        Box::pin(std::future::ready(Ok(if fails { failure() } else { self.exchange(&request) })))
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Cassandra"]
async fn pages_and_paging_states_are_cassandra_s_own() {
    let mut connection = Connection::open();
    let keyspace = format!("rescue_{:x}", Env::system().random());
    let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
    connection.run(&format!("CREATE KEYSPACE {keyspace} WITH replication = {replication}"));
    let times = ["'1999-01-01'", "'2026-01-01'", "'2026-01-02'", "'2090-01-01'"];
    let timeuuids = times.map(|time| format!("maxTimeuuid({time})"));
    let cases = [
        (Native::BigInt, true, ["-9223372036854775808", "0", "5000", "9223372036854775807"]),
        (Native::Timestamp, false, times),
        (Native::Date, true, times),
        (Native::Time, false, ["'00:00:00'", "'00:00:01'", "'12:00:00'", "'23:59:59.999999999'"]),
        (Native::TimeUuid, true, [0, 1, 2, 3].map(|at| &*timeuuids[at])),
    ];
    for (native, is_descending, ids) in cases {
        let kind = axis::Axis::of(&Type::Native(native)).unwrap().type_name;
        let name = format!("{keyspace}.t_{kind}");
        let order = if is_descending { "DESC" } else { "ASC" };
        connection.run(&format!(
            "CREATE TABLE {name} (room int, id {kind}, seq bigint, topic text static, PRIMARY KEY (room, id, seq)) \
             WITH CLUSTERING ORDER BY (id {order}, seq {order})"
        ));
        for (id, seq) in ids.iter().flat_map(|id| [(id, 0), (id, 1 << 20)]) {
            connection
                .run(&format!("INSERT INTO {name} (room, id, seq, topic) VALUES (1, {id}, {seq}, 'a')"));
        }
        let mut table = Arc::into_inner(table(native, is_descending, vec!["topic".into()])).unwrap();
        table.id = TableId::new(&keyspace, &format!("t_{kind}"));
        let table = Arc::new(table);
        let [_, low, high, _] = ids;
        let statements = [
            (String::new(), Some(3), 8),
            ("LIMIT 5".into(), None, 5),
            ("ORDER BY id ASC LIMIT 7".into(), Some(4), 7),
            (format!("AND id > {low} ORDER BY id DESC PER PARTITION LIMIT 3"), Some(2), 3),
            (format!("AND id <= {high} AND id >= {low}"), Some(5_000), 4),
            (format!("AND id = {low}"), Some(1), 2),
            ("AND seq > 0 LIMIT 3 ALLOW FILTERING".into(), Some(2), 3),
        ];
        for (rest, page_size, rows) in statements {
            let text = format!("SELECT id, seq, topic, writetime(topic) FROM {name} WHERE room = 1 {rest}");
            assert_eq!(connection.compare(&table, &text, Values::default(), page_size).await, rows, "{text}");
        }
        if native == Native::TimeUuid {
            let text = format!(
                "SELECT JSON * FROM {name} WHERE id > minTimeuuid(:since) AND room = :room LIMIT :most"
            );
            for named in [false, true] {
                let mut encoded = Vec::new();
                let since = 1_000_000_000_000i64.to_be_bytes();
                for (name, value) in [("since", &since[..]), ("room", &[0, 0, 0, 1]), ("most", &[0, 0, 0, 5])]
                {
                    named.then(|| encoded.put_string(name));
                    encoded.put_cell(Some(value));
                }
                let values = Values { count: 3, named, encoded: &encoded };
                assert_eq!(connection.compare(&table, &text, values, Some(3)).await, 5);
            }
        }
    }
    connection.run(&format!("DROP KEYSPACE {keyspace}"));
}
