//! When two reads are the same, so that one answer does for both.

use std::sync::Arc;

use bytes::Bytes;

use crate::Context;
use crate::wire::{Envelope, Opcode, Request};

/// All that decides a read's answer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub consistency: u16,
    context: Arc<Context>,
    flags: u8,
    opcode: Opcode,
    /// Without the client's timestamp, which means nothing to a read.
    body: Bytes,
}

impl Query {
    pub fn of(context: &Arc<Context>, envelope: &Envelope) -> Option<Self> {
        let mut request = Request::parse(envelope).ok()?;
        let (Request::Query { parameters, .. } | Request::Execute { parameters, .. }) = &mut request else {
            return None;
        };
        parameters.timestamp = None;
        Some(Self {
            consistency: parameters.consistency,
            context: context.clone(),
            flags: envelope.flags,
            opcode: envelope.opcode,
            body: request.encode(envelope.version).body,
        })
    }
}
