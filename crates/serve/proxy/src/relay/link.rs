//! The queues between a connection's task and those who hold its calls.
#![expect(dead_code, reason = "no connection drains the queues yet")]

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Call;
use crate::wire::Envelope;

/// Who gets the database's answer.
pub enum Waiter {
    Client(Call),
    Callback(Call, Box<dyn FnOnce(Call, Envelope) + Send>),
    Proxy(oneshot::Sender<Envelope>),
}

pub struct Link(Mutex<State>);

struct State {
    requests: Vec<(Envelope, Waiter)>,
    answers: Vec<Envelope>,
    closed: bool,
}

impl Link {
    pub fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    pub fn send(&self, request: Envelope, waiter: Waiter) {
        self.0.lock().requests.push((request, waiter));
    }

    pub fn answer(&self, answer: Envelope) {
        self.0.lock().answers.push(answer);
    }
}
