//! What one port serves: JSON, gRPC health and reflection.

use serde_json::{Value, json};
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::support::Site;

#[tokio::test]
async fn events_go_in_and_come_out_as_json() {
    let site = Site::new().await;
    let server = site.serve().await;
    let created = server.call("Namespaces/Create", json!({"name": "chat", "events": {"bucket": "86400s"}}));
    assert_eq!(
        (&created["events"]["bucket"], &created["events"]["split"]["mode"]),
        (&json!("86400s"), &json!("SPLIT_MODE_ON"))
    );
    let time = "2020-01-01T00:00:00.000100Z";
    let [a, b, c] = ["a", "b", "c"]
        .map(|id| json!({"series": "s", "time": time, "id": id, "items": {"k": id}, "payload": "AP8="}));
    server.write("chat", json!([b, c, a]));

    let mut request = json!({"namespace": "chat", "series": "s", "pageSize": 2});
    let (status, stream) = server.post("Events/Scan", &request.to_string());
    let pages: Vec<Value> = stream.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (status, pages.iter().map(|page| &page["events"]).collect()),
        (200, vec![&json!([c, b]), &json!([a])])
    );

    let first = server.call("Events/Read", request.clone());
    request["pageToken"] = first["nextPageToken"].clone();
    let second = server.call("Events/Read", request);
    assert_eq!((&first["events"], &second["events"]), (&json!([c, b]), &json!([a])));
    assert_eq!(second["nextPageToken"].as_str().unwrap_or(""), "");

    let keys = |ids: &[&str]| json!({"namespace": "chat", "series": "s", "events": ids.iter().map(|id| json!({"time": time, "id": id})).collect::<Vec<_>>()});
    server.call("Events/Delete", keys(&["b"]));
    assert_eq!(server.call("Events/Get", keys(&["a", "b", "c"]))["events"], json!([a, c]));
    assert_eq!(server.call("Events/Aggregate", json!({"namespace": "chat", "series": "s"}))["count"], "2");
    assert_eq!(server.call("Events/ListSeries", json!({"namespace": "chat"}))["series"], json!(["s"]));
}

#[tokio::test]
async fn grpc_has_health_and_reflection() {
    let site = Site::new().await;
    let server = site.serve().await;
    let channel = Channel::from_shared(server.url.clone()).unwrap().connect().await.unwrap();
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.into_inner().status(), ServingStatus::Serving);

    let questions = [
        MessageRequest::ListServices(String::new()),
        MessageRequest::FileContainingSymbol("unskew.v1.Event".into()),
    ];
    let requests = questions
        .map(|question| ServerReflectionRequest { host: String::new(), message_request: Some(question) });
    let mut reflection = ServerReflectionClient::new(channel);
    let mut answers =
        reflection.server_reflection_info(futures::stream::iter(requests)).await.unwrap().into_inner();
    let mut next = async || answers.message().await.unwrap().unwrap().message_response.unwrap();
    let MessageResponse::ListServicesResponse(list) = next().await else { panic!("no list of services") };
    for name in ["unskew.v1.Events", "unskew.v1.Namespaces", "unskew.v1.Splits"] {
        assert!(list.service.iter().any(|service| service.name == name), "{list:?}");
    }
    assert!(
        matches!(next().await, MessageResponse::FileDescriptorResponse(file) if !file.file_descriptor_proto.is_empty())
    );
}
