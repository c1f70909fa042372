//! What every call to a node passes, by gRPC or by JSON, between its protocol and its handler.
//!
//! This is the first point at which a call's method, namespace and key are all known, and it has cost next to nothing
//! yet. So whatever must judge every call belongs here.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tonic::Status;
use unskew_base::gate::Work;

use crate::call::{Call, Reply, Service};
use crate::node::LocalNode;
use crate::{admission, guard, metrics};

pub(crate) struct Dispatcher(pub Arc<LocalNode>);

#[tonic::async_trait]
impl Service for Dispatcher {
    async fn dispatch(&self, call: Call) -> Result<Reply, Status> {
        let node = &self.0;
        let message = call.request.message();
        // Its namespace and its key, found without decoding it.
        let target = call.method.routing.target(&message);
        guard::authorize(&call, target.as_ref())?;
        let work = admission::admit(node.backend.store.gate(), &call, target.as_ref())?;
        let serve = async {
            let call = guard::authorize_profiles(call, &node.feeds).await?;
            match &target {
                Some(target) => node.router.serve(call, target).await,
                None => call.run().await,
            }
        };
        Ok(match work.clone().run(serve).await? {
            Reply::Stream(answers) => Reply::Stream(run_stream(work, answers)),
            unary => unary,
        })
    }

    fn unready(&self) -> Option<&'static str> {
        self.0.unready()
    }

    async fn metrics(&self) -> String {
        metrics::render(&self.0).await
    }
}

fn run_stream<T: 'static>(work: Work, items: BoxStream<'static, T>) -> BoxStream<'static, T> {
    let next = move |mut items: BoxStream<'static, T>| {
        work.clone().run(async move { Some((items.next().await?, items)) })
    };
    stream::unfold(items, next).boxed()
}
