//! `unskew doctor`. The verdicts have unit tests; these check that a real Cassandra answers the questions.

use serde_json::Value;
use unskew_store::Location;

use crate::support::{Output, Site, unskew};

fn finding<'a>(report: &'a Value, check: &str) -> &'a Value {
    report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == check).unwrap()
}

fn examine(site: &Site) -> Output {
    Output::of(unskew().env("UNSKEW_STORE", site.location.to_string()).args(["doctor", "--json"]))
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn every_check_gets_its_answer_and_nothing_is_left_behind() {
    let site = Site::shared().await;
    let Location::Cql(location) = &site.location else { unreachable!() };
    let (session, _) = unskew_store::connect_cql(location).await.unwrap();
    let count = async |rows: String| {
        let reply = session.query_unpaged(format!("SELECT count(*) FROM {rows}"), ()).await.unwrap();
        reply.into_rows_result().unwrap().single_row::<(i64,)>().unwrap().0
    };
    let keyspace = &location.keyspace;

    let report = examine(&site).json();
    assert!(finding(&report, "replication")["message"].to_string().contains("does not exist"), "{report}");
    assert_eq!(finding(&report, "conditional_writes")["status"], "warning");
    assert_eq!(count(format!("system_schema.keyspaces WHERE keyspace_name = '{keyspace}'")).await, 0);

    drop(site.serve().await);
    let registers = format!("\"{keyspace}\".unskew_meta WHERE key = 'unskew doctor' ALLOW FILTERING");
    let report = examine(&site).json();
    for check in
        ["nodes", "version", "clocks", "conditional_writes", "gc_grace", "mutation_size", "guardrails"]
    {
        assert_eq!(finding(&report, check)["status"], "ok", "{report}");
    }
    assert!(!report.to_string().contains("could not check"), "{report}");
    assert_eq!(count(registers).await, 0);

    session
        .query_unpaged(format!("ALTER KEYSPACE \"{keyspace}\" WITH durable_writes = false"), ())
        .await
        .unwrap();
    let output = Output::of(unskew().args(["doctor", "--store", &site.location.to_string()]));
    assert_eq!(output.status, Some(1));
    assert!(
        output.stdout.contains("durable_writes is off") && output.stdout.contains("1 fault,"),
        "{output:?}"
    );
}

#[test]
fn a_database_that_refuses_the_connection_is_a_fault() {
    let bound_but_deaf = tokio::net::TcpSocket::new_v4().unwrap();
    bound_but_deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let store = format!("cql://{}/ks", bound_but_deaf.local_addr().unwrap());
    let output = Output::of(unskew().args(["doctor", "--json", "--store", &store]));
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!((output.status, &finding(&report, "connection")["status"]), (Some(1), &"fault".into()));
    Output::of(unskew().args(["doctor", "--store", "./data"])).fails(1, "not a folder");
}
