//! Writes two messages to a chat room, and reads the room back.

use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Batch, Client, Code, Result, v1};

#[tokio::main]
async fn main() -> Result<()> {
    chat(&std::env::args().nth(1).unwrap_or("127.0.0.1:7070".into())).await
}

pub async fn chat(address: &str) -> Result<()> {
    let client = Client::connect(address).await?;
    let kind = Some(Kind::Events(v1::EventsSettings::default()));
    let request = v1::CreateNamespaceRequest { name: "chat".into(), kind, ..Default::default() };
    match client.namespaces().create(request).await {
        Err(status) if status.code() != Code::AlreadyExists => return Err(status.into()),
        _ => {}
    }

    // Times are microseconds since 1970.
    let mut batch = Batch::new();
    batch.push("rust", 1_767_605_400_000_000, "m1", [("from", "ada"), ("text", "hello")], b"");
    batch.push("rust", 1_767_605_460_000_000, "m2", [("from", "bo"), ("text", "hi, ada")], b"");
    client.write("chat", batch).await?;

    let request = v1::ReadRequest { namespace: "chat".into(), series: "rust".into(), ..Default::default() };
    let mut scan = client.scan(request).await?;
    while let Some(page) = scan.next().await? {
        let mut events = page.events();
        while let Some(event) = events.next()? {
            println!("{} {}", event.id(), event.item("text").unwrap_or_default());
        }
    }
    Ok(())
}
