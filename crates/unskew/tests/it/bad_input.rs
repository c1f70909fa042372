//! Every wrong request gets an error that names its field and limit, and changes nothing.

use serde_json::{Value, json};
use unskew_client::time::Timestamp;
use unskew_client::v1::{Event, WriteRequest};
use unskew_client::{Batch, Code};

use crate::support::{Server, Site};

const TIME: &str = "2020-01-01T00:00:00Z";
const LATER: &str = "2020-01-02T00:00:00Z";

struct Probe {
    server: Server,
    namespace: String,
    /// Lists each wrong answer, so that one run shows them all.
    faults: Vec<String>,
    _site: Site,
}

impl Probe {
    /// A namespace whose series `s` has the events `a` and `b`.
    async fn new() -> Self {
        let site = Site::new().await;
        let server = site.serve().await;
        let namespace = server.create("");
        server.write(&namespace, json!([event(json!({"id": "a"})), event(json!({"id": "b"}))]));
        Self { server, namespace, faults: Vec::new(), _site: site }
    }

    fn refuses_text(&mut self, method: &str, body: &str, code: &str, named: &[&str]) {
        let (status, answer) = self.server.post(method, body);
        let error: Value = serde_json::from_str(&answer).unwrap_or_default();
        let message = error["message"].as_str().unwrap_or_default();
        if !(400..500).contains(&status)
            || error["code"] != code
            || !named.iter().all(|name| message.contains(name))
        {
            self.faults.push(format!(
                "{method} {body:.200}\n  should name {named:?}, and gave {status} {answer:.300}"
            ));
        }
    }

    fn refuses(&mut self, method: &str, fields: Value, named: &[&str]) {
        let body = merged(json!({"namespace": self.namespace, "series": "s"}), fields);
        self.refuses_text(method, &body.to_string(), "invalid_argument", named);
    }

    /// The bad event follows a good one, which must not be stored either.
    fn refuses_event(&mut self, fields: Value, named: &[&str]) {
        let body = json!({"namespace": self.namespace, "events": [event(json!({})), event(fields)]});
        self.refuses_text("Events/Write", &body.to_string(), "invalid_argument", named);
    }

    fn finish(self) {
        assert!(self.faults.is_empty(), "{}", self.faults.join("\n"));
        let listed = self.server.call("Events/ListSeries", json!({"namespace": self.namespace}));
        assert_eq!(listed["series"], json!(["s"]));
        let read = self.server.call("Events/Read", json!({"namespace": self.namespace, "series": "s"}));
        assert_eq!(read["events"], json!([event(json!({"id": "b"})), event(json!({"id": "a"}))]));
    }
}

fn event(fields: Value) -> Value {
    merged(json!({"series": "s", "time": TIME, "id": "new"}), fields)
}

fn merged(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

#[tokio::test]
async fn a_bad_write_stores_nothing() {
    let mut probe = Probe::new().await;
    probe.refuses_event(json!({"series": ""}), &["events[1].series", "empty"]);
    probe.refuses_event(json!({"series": "s".repeat(1_025)}), &["events[1].series", "1024"]);
    for time in [json!("yesterday"), json!("2020-13-01T00:00:00Z"), json!(5), Value::Null] {
        probe.refuses_event(json!({"time": time}), &["events[1].time"]);
    }
    probe.refuses_event(json!({"id": "i".repeat(513)}), &["events[1].id", "512"]);
    probe.refuses_event(json!({"items": {"k": "v".repeat(1_000_000)}}), &["events[1]", "1000000"]);
    let items: serde_json::Map<_, _> = (0..1_025).map(|key| (key.to_string(), json!(""))).collect();
    probe.refuses_event(json!({"items": items}), &["events[1].items", "1024"]);
    probe.refuses_event(json!({"itmes": {}}), &["itmes"]);
    let many = json!({"namespace": probe.namespace, "events": vec![event(json!({})); 10_001]});
    probe.refuses_text("Events/Write", &many.to_string(), "invalid_argument", &["events", "10000"]);
    let elsewhere = json!({"namespace": "absent", "events": [event(json!({}))]});
    probe.refuses_text("Events/Write", &elsewhere.to_string(), "not_found", &["namespace", "absent"]);

    let mut huge = Batch::new();
    (0..18).for_each(|time| huge.push("s", time, "new", [], &vec![0; 999_000]));
    let message = probe.server.client.write(&probe.namespace, huge).await.unwrap_err().to_string();
    assert!(message.contains("16777216") || message.contains("16 MiB"), "{message}");

    let event = Event {
        series: "s".into(),
        time: Some(Timestamp { seconds: i64::MAX, nanos: 0 }),
        ..Default::default()
    };
    let events = vec![prost::Message::encode_to_vec(&event).into()];
    let request = WriteRequest { namespace: probe.namespace.clone(), events, ..Default::default() };
    let status = probe.server.client.events().write(request).await.unwrap_err();
    assert!(
        status.code() == Code::InvalidArgument && status.message().contains("events[0].time"),
        "{status}"
    );
    probe.finish();
}

#[tokio::test]
async fn a_bad_read_or_delete_names_its_field() {
    let mut probe = Probe::new().await;
    let first =
        probe.server.call("Events/Read", json!({"namespace": probe.namespace, "series": "s", "pageSize": 1}));
    let token = &first["nextPageToken"];
    let nested = (0..20).fold(json!({"equals": {"item": "k"}}), |inner, _| json!({"not": inner}));
    for method in ["Events/Read", "Events/Scan"] {
        probe.refuses(method, json!({"series": ""}), &["series", "empty"]);
        probe.refuses(method, json!({"start": "soon"}), &["start"]);
        probe.refuses(method, json!({"start": LATER, "end": TIME}), &["start", "end"]);
        probe.refuses(method, json!({"pageSize": 100_001}), &["pageSize", "100000"]);
        probe.refuses(method, json!({"pageSise": 1}), &["pageSise"]);
        probe.refuses(method, json!({"pageToken": "made up"}), &["pageToken"]);
        probe.refuses(method, json!({"pageToken": token, "series": "other"}), &["pageToken"]);
        probe.refuses(method, json!({"pageToken": token, "oldestFirst": true}), &["pageToken"]);
        probe.refuses(method, json!({"filter": nested}), &["filter", "16"]);
        probe.refuses_text(
            method,
            r#"{"namespace": "absent", "series": "s"}"#,
            "not_found",
            &["namespace", "absent"],
        );
        probe.refuses_text(method, r#"{"namespace": "#, "invalid_argument", &[]);
    }

    probe.refuses("Events/Delete", json!({}), &["events", "range", "all"]);
    probe.refuses("Events/Delete", json!({"events": []}), &["events"]);
    probe.refuses("Events/Delete", json!({"range": {}}), &["range"]);
    probe.refuses("Events/Delete", json!({"all": false}), &["all"]);
    probe.refuses("Events/Delete", json!({"all": true, "range": {"start": TIME}}), &["range", "all"]);
    probe.refuses("Events/Delete", json!({"range": {"start": LATER, "end": TIME}}), &["range.start"]);
    probe.refuses(
        "Events/Delete",
        json!({"events": [{"time": TIME, "id": "a"}, {"id": "b"}]}),
        &["events[1].time"],
    );
    probe.refuses("Events/Delete", json!({"series": "", "all": true}), &["series"]);
    probe.finish();
}
