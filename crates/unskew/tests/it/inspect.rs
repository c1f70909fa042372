//! `unskew inspect`. The doctor's crate tests what it finds; these check what it prints.

use serde_json::json;
use unskew_store::testing::unique;
use unskew_store::{CqlLocation, Location};

use crate::support::{Output, Site, eventually, unskew};

/// Of both roles of a [`LockedTable`].
pub const PASSWORD: &str = "hunter2";

/// A table `m` with two rows in `lobby`, on the Cassandra that demands TLS and a login.
pub struct LockedTable {
    pub location: CqlLocation,
    /// A role that may read the table, and nothing else.
    pub reader: String,
    /// A role that may only log in.
    pub stranger: String,
}

impl LockedTable {
    pub async fn new() -> Self {
        let url = std::env::var("UNSKEW_TEST_LOCKED_STORE").expect("run `cargo xtask test-cassandra`");
        let Ok(Location::Cql(location)) = url.parse() else { panic!("{url}") };
        let keyspace = unique("locked");
        let reader = unique("reader");
        let stranger = unique("stranger");
        // The first login is possible a moment after the port opens.
        let (session, _) =
            eventually("a login", async || unskew_store::connect_cql(&location).await.ok()).await;
        for statement in [
            format!(
                "CREATE KEYSPACE {keyspace} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}}"
            ),
            format!("CREATE TABLE {keyspace}.m (room text, id int, body text, PRIMARY KEY (room, id))"),
            format!("UPDATE {keyspace}.m SET body = 'hello' WHERE room = 'lobby' AND id IN (1, 2)"),
            format!("CREATE ROLE {reader} WITH LOGIN = true AND PASSWORD = '{PASSWORD}'"),
            format!("CREATE ROLE {stranger} WITH LOGIN = true AND PASSWORD = '{PASSWORD}'"),
            format!("GRANT SELECT ON {keyspace}.m TO {reader}"),
        ] {
            session.query_unpaged(statement, ()).await.unwrap();
        }
        Self { location: CqlLocation { keyspace, ..location }, reader, stranger }
    }
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn it_logs_in_over_tls_and_says_what_a_role_could_not_see() {
    let LockedTable { location, reader, stranger } = LockedTable::new().await;
    let ca = location.security.ca.as_ref().unwrap().display();
    let inspect = |role: &str, password| {
        let url = format!("cql://{}/{}?user={role}&tls_ca={ca}", location.hosts[0], location.keyspace);
        Output::of(unskew().args(["inspect", &url]).env("UNSKEW_STORE_PASSWORD", password))
    };
    let whole = Output::of(unskew().args(["inspect", &location.to_string()])).text();
    assert!(
        whole.contains("room = 'lobby': 2 rows") && whole.ends_with("0 faults, 0 warnings.\n"),
        "{whole}"
    );
    let sampled = inspect(&reader, PASSWORD).text();
    assert!(sampled.contains("'lobby'") && sampled.contains("could not read system_views"), "{sampled}");
    let refused = inspect(&stranger, PASSWORD).text();
    assert!(refused.contains("no SELECT permission") && refused.contains("did not cover all"), "{refused}");
    Output::of(unskew().args(["inspect", &format!("cql://{}", location.hosts[0])])).fails(1, "user=NAME");
    inspect(&reader, "wrong").fails(1, "password are incorrect");
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_key_is_text_on_a_terminal_and_exact_in_json() {
    let site = Site::shared().await;
    let Location::Cql(location) = &site.location else { unreachable!() };
    drop(site.open().await);
    let (session, _) = unskew_store::connect_cql(location).await.unwrap();
    let table = format!("{}.m", location.keyspace);
    let create = format!("CREATE TABLE {table} (room text, id int, PRIMARY KEY (room, id))");
    session.query_unpaged(create, ()).await.unwrap();
    let room = "a\x1b[2J\n'b";
    for id in 0..2 {
        session
            .query_unpaged(format!("INSERT INTO {table} (room, id) VALUES (?, ?)"), (room, id))
            .await
            .unwrap();
    }

    let url = site.location.to_string().replacen(&location.keyspace, &table.replace('.', "/"), 1);
    Output::of(unskew().args(["inspect", &url])).prints(r"room = 'a\u{1b}[2J\n''b': 2 rows");
    let report = Output::of(unskew().args(["inspect", &url, "--json"])).json();
    assert_eq!(report["tables"][0]["partitions"][0]["key"], json!([room]), "{report}");
    Output::of(unskew().args(["inspect", &url, "--time", "0"])).prints("did not cover all of 1 table");
    let pointer = format!("\n  unskew inspect cql://{}\n", location.hosts.join(","));
    Output::of(unskew().args(["doctor", "--store", &site.location.to_string()])).prints(&pointer);
}

#[test]
fn a_wrong_command_line_is_refused_before_any_connection() {
    Output::of(unskew().args(["inspect", "./data"])).fails(1, "cql://HOST/KEYSPACE/TABLE");
    Output::of(unskew().args(["inspect", "./data", "--duty", "0"])).fails(1, "--duty");
}
