use std::ops::Range;

use scylla::statement::batch::{Batch, BatchType};
use tokio::sync::{Mutex, MutexGuard};
use unskew_store::testing::{TestStore, unique};
use unskew_store::{CqlLocation, Location};
use unskew_transfer::migrate::{Column, Role};

use super::axis::Axis;
use super::*;
use crate::Status;

const SETTINGS: Settings = Settings { time: Duration::from_secs(600), duty: 1.0, top: 5 };

pub fn schema(partition: &[(&str, &str)], clustering: &[(&str, &str)]) -> Schema {
    let columns = [(Role::Partition, partition), (Role::Clustering, clustering)].into_iter().flat_map(
        |(role, list)| {
            list.iter().map(move |(name, cql_type)| Column {
                name: (*name).into(),
                role,
                cql_type: (*cql_type).into(),
            })
        },
    );
    Schema { keyspace: "ks".into(), table: "t".into(), columns: columns.collect(), ..Schema::default() }
}

struct Keyspace {
    location: CqlLocation,
    session: Session,
    /// Dropping a keyspace flushes the tables of all others.
    _alone: MutexGuard<'static, ()>,
}

impl Keyspace {
    async fn new() -> Self {
        static ALONE: Mutex<()> = Mutex::const_new(());
        let Location::Cql(mut location) = TestStore::new().await.location() else {
            panic!("set UNSKEW_TEST_STORE, or run `cargo xtask test-cassandra`")
        };
        location.keyspace = unique("inspect");
        let (session, _) = unskew_store::connect_cql(&location).await.unwrap();
        let keyspace = Self { location, session, _alone: ALONE.lock().await };
        keyspace
            .cql("CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
            .await;
        keyspace
    }

    fn named(&self, text: &str) -> String {
        text.replacen(" ks", &format!(" {}", self.location.keyspace), 1)
    }

    async fn cql(&self, text: &str) {
        self.session.query_unpaged(self.named(text), ()).await.unwrap();
    }

    /// Runs a statement on one partition for each number.
    async fn each(&self, text: &str, numbers: Range<i64>) {
        let statement = self.session.prepare(self.named(text)).await.unwrap();
        for rows in numbers.map(|number| (number,)).collect::<Vec<_>>().chunks(1_000) {
            let batch =
                Batch::new_with_statements(BatchType::Unlogged, vec![statement.clone().into(); rows.len()]);
            self.session.batch(&batch, rows).await.unwrap();
        }
    }

    async fn inspect(&self, path: &str, settings: Settings) -> Result<Vec<TableReport>> {
        let keyspace = &self.location.keyspace;
        let scope =
            self.location.to_string().replacen(keyspace, &path.replacen("ks", keyspace, 1), 1).parse()?;
        let mut inspector = Inspector::open(&scope, settings, &Env::system()).await?;
        let mut reports = Vec::new();
        while let Some(report) = inspector.next_report().await {
            reports.push(report);
        }
        Ok(reports)
    }

    /// No statement flushes, but a table can be told to do so by itself.
    async fn flush(&self, table: &str) {
        self.cql(&format!("ALTER TABLE ks.{table} WITH memtable_flush_period_in_ms = 100")).await;
        for _ in 0..300 {
            let reports =
                self.inspect(&format!("ks/{table}"), Settings { time: Duration::ZERO, ..SETTINGS }).await;
            if reports.unwrap()[0].largest_partition_bytes.is_some() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        panic!("{table} was not flushed");
    }
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn the_wide_and_the_deleted_partitions_are_named_before_and_after_a_flush() {
    let keyspace = Keyspace::new().await;
    let columns = "room text, day int, id bigint, body text, PRIMARY KEY ((room, day), id)";
    keyspace.cql(&format!("CREATE TABLE ks.m ({columns}) WITH CLUSTERING ORDER BY (id DESC)")).await;
    let insert =
        |room: &str| format!("INSERT INTO ks.m (room, day, id, body) VALUES ('{room}', 7, ?, 'hello')");
    let delete = |room: &str| format!("DELETE FROM ks.m WHERE room = '{room}' AND day = 7 AND id = ?");
    keyspace.each(&insert("lobby"), 0..60_000).await;
    keyspace.each(&insert("purged"), 0..20).await;
    keyspace.each(&delete("purged"), 100..105_100).await;
    keyspace.each(&insert("it''s"), 0..1).await;
    keyspace.each(&delete("it''s"), 1..3_001).await;
    keyspace.each(&delete("empty"), 0..2_000).await;
    for room in 0..100 {
        keyspace.each(&insert(&format!("r{room}")), 0..30).await;
    }

    for is_flushed in [false, true] {
        if is_flushed {
            keyspace.flush("m").await;
        }
        let report = keyspace.inspect("ks", SETTINGS).await.unwrap().remove(0);
        assert_eq!((report.sampled_share, &report.problems[..]), (1.0, &[][..]), "{report:#?}");
        assert_eq!((report.sampled_partitions, report.sampled_rows), (103, 63_021), "{report:#?}");
        assert!(!is_flushed || report.most_tombstones_in_a_read > Some(50_000), "{report:#?}");
        let hurting: Vec<_> = report.partitions.iter().filter(|found| found.status > Status::Ok).collect();
        let [purged, quoted, empty, lobby] = hurting[..] else { panic!("{report:#?}") };

        assert_eq!((purged.status, &*purged.condition), (Status::Fault, "room = 'purged' AND day = 7"));
        assert!(purged.rows == Some(20) && purged.all_rows_counted, "{purged:#?}");
        assert!((100_000..=105_000).contains(&purged.tombstones), "{purged:#?}");
        assert_eq!((&quoted.key[..], quoted.tombstones), (&["it's", "7"].map(String::from)[..], 3_000));
        assert!(
            empty.condition.starts_with("token(room, day) = ") && empty.tombstones == 2_000,
            "{empty:#?}"
        );
        assert_eq!((&*lobby.key[0], lobby.rows, lobby.all_rows_counted), ("lobby", Some(60_000), true));
        assert!(lobby.advice[0].commands[0].contains("--series room,day --time id"), "{lobby:#?}");
        keyspace.cql(&format!("SELECT * FROM ks.m WHERE {}", quoted.condition)).await;
    }
    keyspace.cql("DROP KEYSPACE ks").await;
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn the_slices_of_each_type_tile_a_partition_and_a_scope_finds_its_tables() {
    let uuid = "d2177dd0-eaa2-41de-a572-001b779c76e3";
    let numbers =
        ["tinyint", "smallint", "int", "bigint", "timestamp", "varint", "decimal", "float", "double"];
    let others = [("date", "'2024-01-31'"), ("time", "'12:00:00'"), ("timeuuid", "now()"), ("uuid", uuid)];
    let others = others.into_iter().chain([("blob", "0xff"), ("text", "'é'"), ("ascii", "''''")]);
    let (types, values): (Vec<_>, Vec<_>) =
        numbers.into_iter().map(|name| (name, "-5")).chain(others).unzip();
    let list = |item: fn(&str) -> String| types.iter().map(|name| item(name)).collect::<Vec<_>>().join(", ");
    let names = list(|name| format!("a_{name}"));
    let keyspace = Keyspace::new().await;
    let columns = list(|name| format!("a_{name} {name}"));
    keyspace
        .cql(&format!("CREATE TABLE ks.\"Types\" (key blob, {columns}, PRIMARY KEY (key, {names}))"))
        .await;
    keyspace
        .cql(&format!("INSERT INTO ks.\"Types\" (key, {names}) VALUES (0x01, {})", values.join(", ")))
        .await;

    for name in &types {
        let axis =
            Axis::of(&Column { name: format!("a_{name}"), role: Role::Clustering, cql_type: (*name).into() });
        let axis = axis.unwrap();
        let (first, last) = axis.whole.clone().into_inner();
        let mut rows = 0;
        for span in [first..=first, first + 1..=first + 6, first + 7..=last - 1, last..=last] {
            let select = format!(
                "SELECT key FROM ks.\"Types\" WHERE key = 0x01{} ALLOW FILTERING",
                axis.filter(&span)
            );
            let reply = keyspace.session.query_unpaged(keyspace.named(&select), ()).await.unwrap();
            rows += reply.into_rows_result().unwrap().rows_num();
        }
        assert_eq!(rows, 1, "{name}");
    }

    assert_eq!(keyspace.inspect("ks/Types", SETTINGS).await.unwrap()[0].sampled_rows, 1);
    let scope =
        keyspace.location.to_string().replacen(&keyspace.location.keyspace, "", 1).parse::<Scope>().unwrap();
    let all = scope.tables(&keyspace.session).await.unwrap();
    let keyspaces: Vec<_> = all.iter().map(|(table, _)| &*table.cluster.keyspace).collect();
    assert!(
        keyspaces.contains(&&*keyspace.location.keyspace) && !keyspaces.contains(&"system"),
        "{keyspaces:?}"
    );
    for (path, error) in [("ks/other", "it has Types"), ("ks_not", "does not exist")] {
        assert!(keyspace.inspect(path, SETTINGS).await.unwrap_err().to_string().contains(error));
    }
    keyspace.cql("DROP KEYSPACE ks").await;
}
