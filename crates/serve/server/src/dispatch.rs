//! What every call to a node passes, by gRPC or by JSON, between its protocol and its handler.
//!
//! This is the first point at which a call's method, namespace and key are all known, and it has cost next to nothing
//! yet. So whatever must judge every call belongs here.

use std::sync::Arc;

use tonic::Status;

use crate::call::{Call, Reply, Service};
use crate::node::LocalNode;
use crate::{guard, metrics};

pub(crate) struct Dispatcher(pub Arc<LocalNode>);

#[tonic::async_trait]
impl Service for Dispatcher {
    async fn dispatch(&self, call: Call) -> Result<Reply, Status> {
        let node = &self.0;
        let message = call.request.message();
        // Its namespace and its key, found without decoding it.
        let target = call.method.routing.target(&message);
        guard::authorize(&call, target.as_ref())?;
        let call = guard::authorize_profiles(call, &node.feeds).await?;
        let Some(target) = target else {
            // A large write would otherwise stay in memory twice.
            drop(message);
            return call.run().await;
        };
        node.router.serve(call, &target).await
    }

    fn unready(&self) -> Option<&'static str> {
        self.0.unready()
    }

    async fn metrics(&self) -> String {
        metrics::render(&self.0).await
    }
}
