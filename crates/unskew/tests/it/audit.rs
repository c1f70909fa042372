//! The audit log.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::keys::{ADMIN, Keys, READER};
use crate::support::{Output, Server, Site, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn each_change_has_one_line_and_refusals_a_bounded_number() {
    let site = Site::new().await;
    let keys = Keys::new();
    keys.write("unskew.toml", "[[token]]\nname = 'reader'\nsecret_env = 'UNSKEW_READER'\nread = ['chat']");
    let mut command = keys.command(&site.location);
    command.args(["--log-format=json", "--log-level=error", "--resp-listen=127.0.0.1:0"]);
    let mut server = Server::launch(command, |client| client.token(ADMIN)).await;
    let redis = server.stdout.next().unwrap().unwrap().replace("and on redis://", "");
    let run = |token: &str, line: &str| Output::of(server.command(line).env("UNSKEW_TOKEN", token));
    let lines = |message: &str| {
        let all =
            server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
        Vec::from_iter(all.into_iter().filter(|line| line["message"] == message))
    };
    let backup = keys.path("backup").display().to_string();

    run(ADMIN, "namespace create chat --bucket 1h").text();
    run(ADMIN, "namespace update chat --bucket 2h").text();
    run(ADMIN, "namespace create chat").fails(1, "exists");
    let key = json!({"time": "2024-01-01T00:00:00Z"});
    for (field, selector) in [("events", json!([key])), ("all", json!(true))] {
        let request = json!({"namespace": "chat", "series": "a\n\"b", field: selector});
        assert_eq!(keys.curl(&server, ADMIN, "/unskew.v1.Events/Delete", Some(&request)).0, 200);
    }
    let write = json!({"namespace": "chat", "events": [{"series": "noisy", "time": key["time"]}]});
    keys.call(&server, ADMIN, "Events/Write", write);
    run(ADMIN, "namespace block chat noisy").text();
    run(READER, "export chat").fails(1, "only an admin can export it");
    run(READER, &format!("backup {backup}")).fails(1, "or name the namespaces");
    run(ADMIN, &format!("backup {backup}")).text();
    run(ADMIN, "namespace delete chat --yes").text();
    run(ADMIN, &format!("restore {backup}")).text();
    let mut redis = std::net::TcpStream::connect(redis).unwrap();
    write!(
        redis,
        "auth wrong\r\nauth {ADMIN}\r\nset k v\r\nflushdb\r\nmulti\r\nflushall\r\nexec\r\nquit\r\n"
    )
    .unwrap();
    redis.read_to_end(&mut Vec::new()).unwrap();

    let log = eventually("the last line", async || {
        Some(lines("audit")).filter(|log| log.last().unwrap()["action"] == "flushall")
    })
    .await;
    let text = |line: &Value, field: &str| line[field].as_str().unwrap_or("-").to_owned();
    let told = Vec::from_iter(
        log.iter().map(|line| ["action", "namespace", "outcome"].map(|field| text(line, field)).join(" ")),
    );
    let expected = [
        "Namespaces/Create chat ok",
        "Namespaces/Update chat ok",
        "Namespaces/Create chat already_exists",
        "Events/Delete chat ok",
        "Namespaces/BlockSeries chat ok",
        "Backups/Announce chat ok",
        "Backups/Announce chat ok",
        "Namespaces/Delete chat ok",
        "Backups/Announce chat ok",
        "Namespaces/Create chat ok",
        "Namespaces/BlockSeries chat ok",
        "Namespaces/Update chat ok",
        "Backups/Announce chat ok",
        "Namespaces/Create redis ok",
        "flushdb redis ok",
        "flushall - ok",
    ];
    assert_eq!(told, expected);
    assert!(log.iter().all(|line| line["token"] == "admin" && text(line, "from").starts_with("127.0.0.1:")));
    let field = |at: usize, field| serde_json::from_str::<Value>(&text(&log[at], field)).unwrap();
    assert_eq!(["old", "new"].map(|side| field(1, side)["events"]["bucket"].clone()), ["3600s", "7200s"]);
    assert_eq!(["old", "new"].map(|side| field(4, side)["blocked"].clone()), [false, true]);
    assert_eq!(field(3, "request")["series"], "a\n\"b");
    assert_eq!(
        field(6, "request"),
        json!({"namespace": "chat", "step": "BACKUP_STEP_BACKUP_ENDED", "location": backup})
    );
    assert_eq!(field(7, "old")["events"]["bucket"], "7200s");

    let refused = lines("refused");
    assert!(
        refused.iter().any(|line| line["token"] == "reader" && text(line, "cause").contains("admin right"))
    );
    assert!(refused.iter().any(|line| line["action"] == "auth"));
    let mut attempts = 0;
    let has_left_some_out = || lines("refused").iter().any(|line| line["unlogged"].as_u64() > Some(0));
    eventually("a line that counts those left out", async || {
        attempts += 1;
        assert_eq!(server.post("Cluster/Stats", "{}").0, 401);
        has_left_some_out().then_some(())
    })
    .await;
    assert!(lines("refused").len() < refused.len() + attempts && !server.log().contains("-secret-"));
}
