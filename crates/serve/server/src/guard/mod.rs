//! Who is let in. [`Guard::identify`] knows the caller by a request's head, before its body is read, and `browser` keeps
//! web pages away. [`authorize`] then holds the call to what `rights` says that its method needs. `profiles` sees to the
//! calls that reach a second namespace.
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
use unskew_proto::methods::{FORWARDED, Target};

use self::browser::Browsers;
pub(crate) use self::profiles::authorize_profiles;
use self::rights::Need;
pub use self::security::Security;
use crate::call::{Call, Caller};

pub(crate) struct Guard {
    pub tokens: Arc<Tokens>,
    browsers: Browsers,
}

impl Guard {
    pub fn new(security: &Security, listen: SocketAddr, advertised: &str) -> unskew_base::Result<Self> {
        let tokens = Arc::new(security.accepted_tokens()?);
        let browsers = Browsers::new(listen, advertised, &security.allowed_hosts, !tokens.is_empty());
        Ok(Self { tokens, browsers })
    }

    /// Where no token is needed, one who has none is a caller with no rights.
    pub fn identify(&self, request: &Request<Body>) -> Result<Caller, Status> {
        self.browsers.check(request)?;
        let grant = match self.tokens.identify(bearer(request.headers())) {
            Ok(grant) => grant.clone(),
            Err(_) if Need::of(request.uri().path()) == Need::Nothing => Arc::new(Grant::new("anonymous")),
            Err(denial) => return Err(refusal(denial)),
        };
        Ok(Caller { grant, is_forwarded: request.headers().contains_key(FORWARDED), deadline: None })
    }
}

/// Refuses a call unless its caller's grant suffices. `target` is the call's, if it has one.
pub(crate) fn authorize(call: &Call, target: Option<&Target>) -> Result<(), Status> {
    let grant = &call.caller.grant;
    if has_every_right(grant) {
        return Ok(());
    }
    let message = call.request.message();
    match rights::needed(call.method.uri.path(), &message, target)? {
        Some((right, scope)) => grant.check(right, scope).map_err(refusal),
        None => Ok(()),
    }
}

/// Anyone can say that a call is forwarded. It earns more than others get only with the rights of a node.
pub(crate) fn is_peer(caller: &Caller) -> bool {
    caller.is_forwarded && has_every_right(&caller.grant)
}

fn has_every_right(grant: &Grant) -> bool {
    grant.allows(Right::Admin, Scope::Everything)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_alone_does_not_make_a_peer() {
        let is_peer =
            |grant, is_forwarded| is_peer(&Caller { grant: Arc::new(grant), is_forwarded, deadline: None });
        assert!(is_peer(Grant::unlimited("peer"), true));
        assert!(!is_peer(Grant::new("reader"), true) && !is_peer(Grant::unlimited("admin"), false));
    }
}
