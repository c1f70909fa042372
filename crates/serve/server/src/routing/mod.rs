//! Where a call is served: on an owner of its key, one hop away at most, and here if no owner can be reached.
//!
//! It works on encoded messages. Identical reads of events or of a feed share one query and one encoded answer, and
//! so do identical reads of any kind on their way to an owner. A record is changed wherever its request arrives,
//! since a hop would only add a way to fail.

mod owners;
pub(crate) mod peers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::{Code, Status};
use unskew_base::coalesce::ResponseBudget;
use unskew_base::{Error, ErrorKind};
use unskew_client::link::{Answer, Call, refusal};
use unskew_cluster::{CoalesceCounts, Coalescer, Key, KeyKind, Member};
use unskew_proto::methods::{Effect, FORWARDED, Method, Subject, Target};

use crate::api::{Services, status};
use crate::guard::{Admitted, Guard};
use crate::node::LocalNode;
use crate::routing::peers::{forwarded_headers, grpc_headers, stranger};

/// A read that is served here must never wait for one that is sent away: two nodes could then wait for each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Leg {
    Here,
    Away,
}

/// What the router keeps between calls.
pub(crate) struct Traffic {
    pub forwarded: AtomicU64,
    pub served_for_owner: AtomicU64,
    reads: Coalescer<(Leg, Uri, Bytes), Answer>,
    unsent: ResponseBudget,
}

impl Traffic {
    pub fn new(node: &LocalNode) -> Self {
        let reads = Coalescer::new(node.backend.env.clone(), node.cluster.admission().clone());
        Self { forwarded: 0.into(), served_for_owner: 0.into(), reads, unsent: ResponseBudget::default() }
    }

    /// With those of the records, which coalesce for themselves.
    pub fn coalesce_counts(&self, node: &LocalNode) -> CoalesceCounts {
        let own = self.reads.counts();
        let records = node.records.coalesce_counts();
        CoalesceCounts { reads: own.reads + records.reads, shared: own.shared + records.shared }
    }
}

#[derive(Clone)]
pub(crate) struct Router {
    pub node: Arc<LocalNode>,
    pub traffic: Arc<Traffic>,
    pub services: Services,
    pub guard: Arc<Guard>,
}

impl Router {
    pub async fn call(self, request: Request<Body>) -> Response<Body> {
        let method = Method::of(request.uri().path());
        let may_leave =
            !request.headers().contains_key(FORWARDED) && self.node.cluster.view().members.len() > 1;
        let admitted = async { self.guard.admit(request).await?.limit_profiles(&self.node.feeds).await };
        let admitted = match admitted.await {
            Ok(admitted) => admitted,
            Err(status) => return status.into_http(),
        };
        let is_routed = match method.subject {
            Subject::Nothing => false,
            Subject::Series | Subject::Account => true,
            Subject::Record | Subject::Group => may_leave && method.effect == Effect::Read,
            Subject::Set => may_leave,
        };
        if !is_routed {
            return self.services.call(admitted.into_request()).await;
        }
        self.route(admitted, method, may_leave).await.unwrap_or_else(Status::into_http)
    }

    async fn route(
        self,
        admitted: Admitted,
        method: Method,
        may_leave: bool,
    ) -> Result<Response<Body>, Status> {
        let call = admitted.into_call().await?;
        let Some(target) = call.message().and_then(|message| method.target(message)) else {
            return Ok(self.services.call(call.request()).await);
        };
        let effect = method.effect_of(call.uri.path(), Some(&target));
        // The other kinds count their reads, and take their turns, themselves.
        let series = match method.subject {
            Subject::Series => Key::new(KeyKind::Series, target.namespace, "", target.key).ok(),
            _ => None,
        };
        let owner = if may_leave { self.other_owner(method, &target).await } else { None };
        let Some(owner) = owner else { return self.serve_here(&call, method, series).await };
        if effect != Effect::Read || method.is_stream {
            return Box::pin(self.forward(owner, call, method, effect, series)).await;
        }
        let traffic = self.traffic.clone();
        let read = (Leg::Away, call.uri.clone(), call.frame.clone());
        let query = move || async move {
            let unsent = self.traffic.unsent.clone();
            let response = self.forward(owner, call, method, effect, series).await;
            collect(unsent, response.unwrap_or_else(Status::into_http)).await
        };
        traffic.reads.read(read, None, query).await.map(Answer::into_response).map_err(status)
    }

    async fn other_owner(&self, method: Method, target: &Target<'_>) -> Option<Member> {
        let usual = match method.subject {
            Subject::Record | Subject::Group => {
                self.node.records.namespaces().get(target.namespace).await.ok()?.settings.owners
            }
            _ => return self.node.owner_elsewhere(target.route(), None),
        };
        self.node.owner_elsewhere(target.route(), Some(usual))
    }

    async fn forward(
        self,
        owner: Member,
        call: Call,
        method: Method,
        effect: Effect,
        series: Option<Key>,
    ) -> Result<Response<Body>, Status> {
        self.traffic.forwarded.fetch_add(1, Ordering::Relaxed);
        let call = Call { headers: forwarded_headers(), ..call };
        let sent = async {
            let link = self.node.peers.link(&owner.address)?;
            let response = link.send(&call, method.is_stream).await?;
            stranger(refusal(&response))?;
            Ok(if method.is_stream { response.map(|body| relay(link.watch(body))) } else { response })
        };
        match self.node.unless_lost(&owner, effect, sent).await {
            Ok(response) if refusal(&response) != Some(Code::Unavailable) => return Ok(response),
            Err(failure) if failure.may_have_arrived && effect != Effect::Read => {
                let problem = format!("the call to the owner {} broke off: {}", owner.address, failure.cause);
                return Err(status(Error::new(ErrorKind::Unavailable, problem).uncertain()));
            }
            _ => self.traffic.served_for_owner.fetch_add(1, Ordering::Relaxed),
        };
        self.serve_here(&call, method, series).await
    }

    async fn serve_here(
        &self,
        call: &Call,
        method: Method,
        series: Option<Key>,
    ) -> Result<Response<Body>, Status> {
        series.iter().for_each(|key| self.node.cluster.count(key));
        let is_shared = matches!(method.subject, Subject::Series | Subject::Account);
        if !is_shared || method.is_stream {
            return Ok(self.services.call(call.request()).await);
        }
        let services = self.services.clone();
        let uri = call.uri.clone();
        let frame = call.frame.clone();
        let read = (Leg::Here, uri.clone(), frame.clone());
        let unsent = self.traffic.unsent.clone();
        let query = || async move {
            collect(unsent, services.call(Call { uri, headers: grpc_headers(), frame }.request()).await).await
        };
        self.traffic
            .reads
            .read(read, series.map(|key| key.route()), query)
            .await
            .map(Answer::into_response)
            .map_err(status)
    }
}

async fn collect(unsent: ResponseBudget, response: Response<Body>) -> unskew_base::Result<Answer> {
    let answer =
        Answer::collect(response).await.map_err(|status| Error::new(ErrorKind::Internal, status.message()));
    answer?.map_data(|data| unsent.hold(data))
}

/// An owner's stream. If it breaks off, the caller is told `unavailable`, and can go on from its last page.
fn relay(body: Body) -> Body {
    let frames = futures::stream::unfold(Some(body), |body| async {
        let mut body = body?;
        Some(match body.frame().await? {
            Ok(frame) => (Ok(frame), Some(body)),
            Err(error) => {
                let status =
                    Status::unavailable(format!("the owner's stream broke off: {}", error.message()));
                let mut trailers = http::HeaderMap::new();
                (status.add_header(&mut trailers).map(|()| http_body::Frame::trailers(trailers)), None)
            }
        })
    });
    Body::new(http_body_util::StreamBody::new(frames))
}

#[cfg(test)]
mod tests {
    use http_body::Frame;

    use super::*;

    #[tokio::test]
    async fn a_stream_that_breaks_off_keeps_its_pages_and_ends_as_unavailable() {
        let frames = [Ok(Frame::data(Bytes::from("page"))), Err(Status::internal("reset"))];
        let body = Body::new(http_body_util::StreamBody::new(futures::stream::iter(frames)));
        let relayed = relay(body).collect().await.unwrap();
        assert_eq!(Status::from_header_map(relayed.trailers().unwrap()).unwrap().code(), Code::Unavailable);
        assert_eq!(relayed.to_bytes(), "page");
    }
}
