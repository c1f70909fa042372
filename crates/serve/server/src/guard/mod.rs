//! Who is let in. [`Guard::identify`] knows the caller by a request's head, before its body is read, and `browser` keeps
//! web pages away. [`authorize`] then holds the call to what `rights` says that its method needs. `profiles` sees to the
//! calls that reach a second namespace.
//!
//! The node at which a call arrives judges it. What it forwards travels under the peer token.

mod browser;
mod profiles;
mod reload;
mod rights;
mod security;

use std::net::SocketAddr;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Request};
use tonic::Status;
use tonic::body::Body;
use unskew_base::access::{Denial, Grant, LiveTokens, Pass, Right, Scope};
use unskew_base::audit::Actor;
use unskew_proto::methods::{FORWARDED, Target};

use self::browser::Browsers;
pub(crate) use self::profiles::authorize_profiles;
pub(crate) use self::reload::Reloadable;
use self::rights::Need;
pub use self::security::Security;
use crate::call::{Call, Caller};

/// Of a path that a stranger sent, so much is logged.
const LOGGED_PATH_BYTES: usize = 80;

pub(crate) struct Guard {
    tokens: Arc<LiveTokens>,
    browsers: Browsers,
}

impl Guard {
    pub fn new(security: &Security, tokens: Arc<LiveTokens>, listen: SocketAddr, advertised: &str) -> Self {
        let browsers =
            Browsers::new(listen, advertised, &security.allowed_hosts, !security.tokens.is_empty());
        Self { tokens, browsers }
    }

    /// Where no token is needed, one who has none is a caller with no rights.
    pub fn identify(&self, request: &Request<Body>, from: Option<SocketAddr>) -> Result<Caller, Status> {
        self.browsers.check(request)?;
        let path = request.uri().path();
        let pass = match self.tokens.identify(bearer(request.headers())) {
            Ok(pass) => pass,
            Err(_) if Need::of(path) == Need::Nothing => Pass::without_secret(Grant::new("anonymous")),
            Err(denial) => {
                let action = path.strip_prefix("/unskew.v1.").unwrap_or(path);
                let action = &action[..action.floor_char_boundary(LOGGED_PATH_BYTES)];
                Actor { pass: None, from }.log_refusal(action, &denial);
                return Err(refusal(denial));
            }
        };
        pass.count_request();
        Ok(Caller { pass, from, is_forwarded: request.headers().contains_key(FORWARDED), deadline: None })
    }
}

/// Refuses a call unless its caller's grant suffices. `target` is the call's, if it has one.
pub(crate) fn authorize(call: &Call, target: Option<&Target>) -> Result<(), Status> {
    let grant = call.caller.grant();
    if has_every_right(grant) {
        return Ok(());
    }
    let message = call.request.message();
    let Some((right, scope)) = rights::needed(call.method.uri.path(), &message, target)? else {
        return Ok(());
    };
    grant.check(right, scope).map_err(|denial| refuse(call, denial))
}

/// Judges a stream's call anew, if the tokens have been replaced since it was last judged.
pub(crate) fn authorize_again(call: &mut Call, tokens: &LiveTokens) -> Result<(), Status> {
    let judged = call.caller.pass.clone();
    tokens.renew(&mut call.caller.pass).map_err(|denial| refuse(call, denial))?;
    if Arc::ptr_eq(&judged, &call.caller.pass) {
        return Ok(());
    }
    authorize(call, call.method.routing.target(&call.request.message()).as_ref())
}

fn refuse(call: &Call, denial: Denial) -> Status {
    call.caller.actor().log_refusal(call.method.name, &denial);
    refusal(denial)
}

/// Anyone can say that a call is forwarded. It earns more than others get only with the rights of a node.
pub(crate) fn is_peer(caller: &Caller) -> bool {
    caller.is_forwarded && has_every_right(caller.grant())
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
        let is_peer = |grant, is_forwarded| {
            is_peer(&Caller { pass: Pass::without_secret(grant), from: None, is_forwarded, deadline: None })
        };
        assert!(is_peer(Grant::unlimited("peer"), true));
        assert!(!is_peer(Grant::new("reader"), true) && !is_peer(Grant::unlimited("admin"), false));
    }
}
