//! Where a call is served: on an owner of its key, one hop away at most, and here if no owner can be reached.
//!
//! It works on encoded messages. Identical reads of events or of a feed share one query and one encoded answer, and so do identical
//! reads of any kind on their way to an owner. A record is changed wherever its request arrives, since a hop would
//! only add a way to fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tonic::body::Body;
use tonic::{Code, Status};
use unskew_base::{Error, ErrorKind};
use unskew_client::link::{Answer, Call, Failure, refusal};
use unskew_cluster::{CoalesceCounts, Coalescer, Key, KeyKind, Member};
use unskew_coalesce::Unsent;
use unskew_proto::methods::{Effect, FORWARDED, Method, Subject, Target};

use crate::MAX_REQUEST_BYTES;
use crate::grpc::{Services, status};
use crate::guard::Guard;
use crate::node::Node;
use crate::peers::{forwarded_headers, grpc_headers, stranger};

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
    unsent: Unsent,
}

impl Traffic {
    pub fn new(node: &Node) -> Self {
        let reads = Coalescer::new(node.backend.env.clone(), node.cluster.admission().clone());
        Self { forwarded: 0.into(), served_for_owner: 0.into(), reads, unsent: Unsent::default() }
    }

    /// With those of the records, which coalesce for themselves.
    pub fn coalesce_counts(&self, node: &Node) -> CoalesceCounts {
        let (own, records) = (self.reads.counts(), node.records.coalesce_counts());
        CoalesceCounts { reads: own.reads + records.reads, shared: own.shared + records.shared }
    }
}

#[derive(Clone)]
pub(crate) struct Router {
    pub node: Arc<Node>,
    pub traffic: Arc<Traffic>,
    pub services: Services,
    pub guard: Arc<Guard>,
}

impl Router {
    pub async fn call(self, request: Request<Body>) -> Response<Body> {
        let request = match self.guard.admit(request).await {
            Ok(request) => request,
            Err(status) => return status.into_http(),
        };
        let method = Method::of(request.uri().path());
        let may_leave =
            !request.headers().contains_key(FORWARDED) && self.node.cluster.view().members.len() > 1;
        let is_routed = match method.subject {
            Subject::Nothing => false,
            Subject::Series | Subject::Account => true,
            Subject::Record | Subject::Group => may_leave && method.effect == Effect::Read,
            Subject::Set => may_leave,
        };
        if !is_routed {
            return self.services.call(request).await;
        }
        self.route(request, method, may_leave).await.unwrap_or_else(Status::into_http)
    }

    async fn route(
        self,
        request: Request<Body>,
        method: Method,
        may_leave: bool,
    ) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let call = Call { uri: head.uri, headers: head.headers, frame: read_frame(body).await? };
        let Some(target) = call.message().and_then(|message| method.target(message)) else {
            return Ok(self.services.call(call.request()).await);
        };
        let effect = method.effect_of(call.uri.path(), Some(&target));
        let owner = if may_leave { self.other_owner(method, &target).await } else { None };
        let Some(owner) = owner else { return self.serve_here(&call, method).await };
        if effect != Effect::Read || method.is_stream {
            return Box::pin(self.forward(owner, call, method, effect)).await;
        }
        let (traffic, read) = (self.traffic.clone(), (Leg::Away, call.uri.clone(), call.frame.clone()));
        let query = move || async move {
            let unsent = self.traffic.unsent.clone();
            collect(unsent, self.forward(owner, call, method, effect).await.unwrap_or_else(Status::into_http))
                .await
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
    ) -> Result<Response<Body>, Status> {
        self.traffic.forwarded.fetch_add(1, Ordering::Relaxed);
        let call = Call { headers: forwarded_headers(), ..call };
        let sent = async {
            let response = self.node.peers.link(&owner.address)?.send(&call, method.is_stream).await?;
            stranger(refusal(&response)).map(|()| response)
        };
        match self.node.unless_lost(&owner, effect, sent).await {
            Ok(response) if refusal(&response) != Some(Code::Unavailable) => return Ok(response),
            Err(failure) if failure.may_have_arrived && effect != Effect::Read => {
                let problem = format!("the call to the owner {} broke off: {}", owner.address, failure.cause);
                return Err(status(Error::new(ErrorKind::Unavailable, problem).uncertain()));
            }
            _ => self.traffic.served_for_owner.fetch_add(1, Ordering::Relaxed),
        };
        self.serve_here(&call, method).await
    }

    async fn serve_here(&self, call: &Call, method: Method) -> Result<Response<Body>, Status> {
        let is_shared = matches!(method.subject, Subject::Series | Subject::Account);
        let target = call.message().filter(|_| is_shared).and_then(|message| method.target(message));
        // The other kinds count their reads, and take their turns, themselves.
        let series = target.filter(|_| method.subject == Subject::Series);
        let key = series.and_then(|target| Key::new(KeyKind::Series, target.namespace, "", target.key).ok());
        key.iter().for_each(|key| self.node.cluster.count(key));
        if target.is_none() || method.is_stream {
            return Ok(self.services.call(call.request()).await);
        }
        let (services, uri, frame) = (self.services.clone(), call.uri.clone(), call.frame.clone());
        let (read, unsent) = ((Leg::Here, uri.clone(), frame.clone()), self.traffic.unsent.clone());
        let query = || async move {
            collect(unsent, services.call(Call { uri, headers: grpc_headers(), frame }.request()).await).await
        };
        self.traffic
            .reads
            .read(read, key.map(|key| key.route()), query)
            .await
            .map(Answer::into_response)
            .map_err(status)
    }
}

impl Node {
    /// The owner to send a key's request to, unless this node is one or none can be reached. A record comes with the
    /// `usual` number of owners of its namespace.
    pub fn owner_elsewhere(&self, route: u64, usual: Option<u32>) -> Option<Member> {
        let view = self.cluster.view();
        let mut owners = view.owners(route, usual.map_or(1, |usual| view.owner_count(route, usual as usize)));
        if owners.iter().any(|owner| owner.is_self) {
            return None;
        }
        owners.retain(|owner| !self.peers.is_shunned(&owner.address));
        // Keeping to one owner spares the others' caches, until the key is too hot for one.
        let own = view.members.iter().find(|member| member.is_self)?.incarnation;
        let pick = if view.widened.contains(&route) { self.backend.env.random() } else { route ^ own };
        Some(owners[pick.checked_rem(owners.len() as u64)? as usize].clone())
    }

    /// Gives a read up when its owner's heartbeat is late, and a change only when the owner is gone.
    pub async fn unless_lost<T>(
        &self,
        owner: &Member,
        effect: Effect,
        sent: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let is_lost = |view: &unskew_cluster::View| {
            view.member(&owner.address).is_none_or(|now| now.is_late && effect == Effect::Read)
        };
        let outcome = tokio::select! {
            biased;
            outcome = sent => outcome,
            () = self.cluster.wait_for(is_lost) => {
                Err(Failure { may_have_arrived: true, was_refused: false, cause: "its heartbeat has stopped".into() })
            }
        };
        outcome.inspect_err(|failure| self.peers.shun(&owner.address, &failure.cause))
    }
}

pub(crate) async fn read_frame(body: Body) -> Result<Bytes, Status> {
    match Limited::new(body, MAX_REQUEST_BYTES + 5).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(crate::grpc::too_large()),
        Err(error) => Err(Status::from_error(error)),
    }
}

async fn collect(unsent: Unsent, response: Response<Body>) -> unskew_base::Result<Answer> {
    let answer =
        Answer::collect(response).await.map_err(|status| Error::new(ErrorKind::Internal, status.message()));
    answer?.map_data(|data| unsent.hold(data))
}
