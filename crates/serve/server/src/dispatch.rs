//! What every call to a node passes, by gRPC or by JSON, between its protocol and its handler.
//!
//! This is the first point at which a call's method, namespace and key are all known, and it has cost next to nothing
//! yet. So whatever must judge every call belongs here.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tonic::Status;
use unskew_base::gate::Work;

use crate::call::{Call, Caller, Reply, Served, Service};
use crate::node::LocalNode;
use crate::{admission, audit, guard, metrics};

pub(crate) struct Dispatcher(pub Arc<LocalNode>);

#[tonic::async_trait]
impl Service for Dispatcher {
    async fn dispatch(&self, call: Call) -> Result<Served, Status> {
        let node = &self.0;
        let message = call.request.message();
        // Its namespace and its key, found without decoding it.
        let target = call.method.routing.target(&message);
        guard::authorize(&call, target.as_ref())?;
        let work = admission::admit(node.backend.store.gate(), &call, target.as_ref())?;
        let call = work.clone().run(guard::authorize_profiles(call, &node.feeds)).await?;
        let mut entry = audit::begin(&call).map(Box::new);
        if let Some(entry) = &mut entry {
            Box::pin(work.clone().run(entry.look_before(node))).await;
        }
        let streaming = call.method.routing.is_stream.then(|| Box::new(call.clone()));
        let reply = match target {
            Some(target) => work.clone().run(node.router.serve(call, &target)).await,
            None => {
                // A large write would otherwise stay in memory twice.
                drop(message);
                work.clone().run(call.run()).await
            }
        };
        entry.into_iter().for_each(|entry| entry.end(&reply));
        let reply = match (reply?, streaming) {
            (Reply::Stream(answers), Some(mut call)) => {
                let tokens = node.secrets.tokens.clone();
                let allowed = move |answer| guard::authorize_again(&mut call, &tokens).and(answer);
                Reply::Stream(run_stream(work.clone(), answers).map(allowed).boxed())
            }
            (reply, _) => reply,
        };
        Ok(Served { reply, work: Some(work) })
    }

    fn unready(&self) -> Option<&'static str> {
        self.0.unready()
    }

    async fn metrics(&self, caller: &Caller) -> String {
        metrics::render(&self.0, caller).await
    }
}

fn run_stream<T: 'static>(work: Work, items: BoxStream<'static, T>) -> BoxStream<'static, T> {
    let next = move |mut items: BoxStream<'static, T>| {
        work.clone().run(async move { Some((items.next().await?, items)) })
    };
    stream::unfold(items, next).boxed()
}
