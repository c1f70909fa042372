//! Who is let in. `browser` keeps web pages away, `rights` says what each method needs, and the [`Guard`] holds every
//! call to both before it is routed. `profiles` sees to the one read that reaches a second namespace.
//!
//! The node at which a call arrives judges it. What it forwards travels under the peer token.

mod browser;
mod profiles;
mod rights;
mod security;

use std::net::SocketAddr;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Request};
use tonic::Status;
use tonic::body::Body;
use unskew_base::access::{Denial, Grant, Right, Scope, Tokens};
use unskew_client::link::Call;

use self::browser::Browsers;
use self::rights::Need;
pub use self::security::Security;
use crate::api::read_call;

pub(crate) struct Guard {
    pub tokens: Arc<Tokens>,
    pub browsers: Browsers,
}

impl Guard {
    pub fn new(security: &Security, listen: SocketAddr, advertised: &str) -> unskew_base::Result<Self> {
        let tokens = Arc::new(security.accepted_tokens()?);
        let browsers = Browsers::new(listen, advertised, &security.allowed_hosts, !tokens.is_empty());
        Ok(Self { tokens, browsers })
    }

    pub fn identify(&self, headers: &HeaderMap) -> Result<&Arc<Grant>, Status> {
        self.tokens.identify(bearer(headers)).map_err(refusal)
    }

    /// Gives the request back if its caller's grant suffices.
    pub async fn admit(&self, mut request: Request<Body>) -> Result<Admitted, Status> {
        let need = Need::of(request.uri().path());
        if need == Need::Nothing {
            return Ok(Admitted::Unread(request));
        }
        let grant = self.identify(request.headers())?.clone();
        match need {
            _ if grant.allows(Right::Admin, Scope::Everything) => {}
            Need::Nothing | Need::Token => {}
            Need::Cluster => grant.check(Right::Admin, Scope::Everything).map_err(refusal)?,
            Need::Namespace(_) | Need::Data => {
                let call = read_call(request).await?;
                let (right, scope) = need.in_call(&call)?;
                grant.check(right, scope).map_err(refusal)?;
                return Ok(Admitted::Read(call, grant));
            }
        }
        request.extensions_mut().insert(grant);
        Ok(Admitted::Unread(request))
    }
}

/// A request that the guard has let in. It was read only if its namespace had to be known.
pub(crate) enum Admitted {
    Unread(Request<Body>),
    Read(Call, Arc<Grant>),
}

impl Admitted {
    /// With its caller's grant, for [`check_read`].
    pub fn into_request(self) -> Request<Body> {
        match self {
            Self::Unread(request) => request,
            Self::Read(call, grant) => {
                let mut request = call.request();
                request.extensions_mut().insert(grant);
                request
            }
        }
    }

    pub async fn into_call(self) -> Result<Call, Status> {
        match self {
            Self::Unread(request) => read_call(request).await,
            Self::Read(call, _) => Ok(call),
        }
    }
}

/// For the methods that take any token, and answer with what it may see.
pub(crate) fn may_read<T>(request: &tonic::Request<T>, namespace: &str) -> bool {
    check_read(request, namespace).is_ok()
}

/// For a request that names a second namespace, which [`Guard::admit`] does not see.
pub(crate) fn check_read<T>(request: &tonic::Request<T>, namespace: &str) -> Result<(), Status> {
    let grant = request.extensions().get::<Arc<Grant>>().ok_or(Denial::NoToken);
    grant.and_then(|grant| grant.check(Right::Read, Scope::Namespace(namespace))).map_err(refusal)
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

fn refusal(denial: Denial) -> Status {
    match denial {
        Denial::NoToken => {
            Status::unauthenticated(format!("{denial}, in the header `authorization: Bearer TOKEN`"))
        }
        Denial::UnknownToken => Status::unauthenticated(denial.to_string()),
        Denial::NoRight { .. } => Status::permission_denied(denial.to_string()),
    }
}
