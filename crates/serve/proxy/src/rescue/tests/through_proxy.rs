//! A real driver, the whole proxy, and a partition that Cassandra really fails.

use futures::TryStreamExt;
use futures::future::join_all;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::statement::Statement;
use scylla::statement::batch::{Batch, BatchType};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use unskew_base::Env;

use super::cassandra::address;
use crate::protect::{self, Protection};
use crate::{Relay, relay};

async fn connect(address: String) -> Session {
    SessionBuilder::new().known_node(address).fetch_schema_metadata(false).build().await.unwrap()
}

async fn through_proxy(config: protect::Config) -> Session {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = listener.local_addr().unwrap();
    let relay = Relay::start(relay::Config::new(vec![address()]), Env::system()).await.unwrap();
    tokio::spawn(relay.serve(
        listener,
        Protection::new(config, Env::system()).unwrap(),
        CancellationToken::new(),
    ));
    connect(proxy.to_string()).await
}

async fn ids(session: &Session, text: &str, page_size: i32) -> Result<Vec<i64>, Box<dyn std::error::Error>> {
    let statement = session.prepare(Statement::new(text).with_page_size(page_size)).await?;
    let rows = session.execute_iter(statement, ("lobby",)).await?.rows_stream::<(String, i64)>()?;
    Ok(rows.map_ok(|row| row.1).try_collect().await?)
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn the_newest_rows_are_found_under_150_000_deleted_ones() {
    let direct = connect(address()).await;
    let run = async |text: String| drop(direct.query_unpaged(text, ()).await.unwrap());
    let keyspace = format!("rescue_{:x}", Env::system().random());
    let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
    run(format!("CREATE KEYSPACE {keyspace} WITH replication = {replication}")).await;
    let columns = "room text, id bigint, PRIMARY KEY (room, id)";
    run(format!("CREATE TABLE {keyspace}.m ({columns}) WITH CLUSTERING ORDER BY (id DESC)")).await;
    let insert = format!("INSERT INTO {keyspace}.m (room, id) VALUES ('lobby', ?)");
    let delete = format!("DELETE FROM {keyspace}.m WHERE room = 'lobby' AND id = ?");
    for (text, ids) in [(&insert, 0..20i64), (&delete, 20..150_020)] {
        let statement = direct.prepare(text.as_str()).await.unwrap();
        for rows in ids.map(|id| (id,)).collect::<Vec<_>>().chunks(1_000) {
            let batch =
                Batch::new_with_statements(BatchType::Unlogged, vec![statement.clone().into(); rows.len()]);
            direct.batch(&batch, rows).await.unwrap();
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let config = protect::Config::new(folder.path().join("blocks"));
    let watching = through_proxy(protect::Config { is_on: false, ..config.clone() }).await;
    let proxy = through_proxy(config).await;
    let all = format!("SELECT * FROM {keyspace}.m WHERE room = ?");
    let newest = format!("{all} LIMIT 10");
    for session in [&direct, &watching] {
        assert!(ids(session, &newest, 5_000).await.unwrap_err().to_string().contains("TOMBSTONES"));
    }
    for found in join_all([(); 2].map(|()| ids(&proxy, &newest, 5_000))).await {
        assert_eq!(found.unwrap(), Vec::from_iter((10..20).rev()));
    }
    let answer = proxy.query_unpaged(newest.as_str(), ("lobby",)).await.unwrap();
    assert_eq!(
        Vec::from_iter(answer.warnings()),
        ["The read failed on tombstones, and unskew answered it with 27 others"]
    );
    assert_eq!(ids(&proxy, &newest, 3).await.unwrap(), Vec::from_iter((10..20).rev()));

    // The first page is the database's own, and the second is rescued from its paging state.
    direct.query_unpaged(insert, (1i64 << 40,)).await.unwrap();
    assert_eq!(ids(&proxy, &format!("{all} LIMIT 3"), 1).await.unwrap(), [1 << 40, 19, 18]);
    run(format!("DROP KEYSPACE {keyspace}")).await;
}
