//! The relay between raw clients and a mock database.

mod bad_input;
mod handshake;
mod layers;
mod lifetime;
mod statements;

use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::testing::*;
use crate::wire::*;
use crate::{Call, Layer};

const FRAMINGS: [(Version, Option<&str>); 5] = [
    (Version::V4, None),
    (Version::V4, Some("lz4")),
    (Version::V4, Some("snappy")),
    (Version::V5, None),
    (Version::V5, Some("lz4")),
];

/// Hands the test each query whose text begins with `hold`.
struct Holder(UnboundedSender<Call>);

impl Layer for Holder {
    fn call(self: Arc<Self>, call: Call) {
        match Request::parse(call.request()) {
            Ok(Request::Query { text, .. }) if text.starts_with("hold") => drop(self.0.send(call)),
            _ => call.forward(),
        }
    }
}

struct Calls(UnboundedReceiver<Call>);

impl Calls {
    async fn of(&mut self, client: &mut Client, stream: i16) -> Call {
        client.send_query(stream, "hold").await;
        soon(self.0.recv()).await.unwrap()
    }
}

async fn holding(database: &Database) -> (Proxy, Calls) {
    let (sender, calls) = unbounded_channel();
    (Proxy::start(database.config(), Arc::new(Holder(sender))).await, Calls(calls))
}

fn query(text: &str) -> Envelope {
    Request::query(text).encode(Version::V4)
}
