//! The requests of each secret of each token, which tell whether an old one is still in use.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use unskew_base::access::{LiveTokens, Right, Scope};

use crate::call::Caller;

/// A caller who may not read everything sees only its own token.
pub(crate) fn of_tokens(tokens: &LiveTokens, caller: &Caller) -> Registry {
    let sees_all = caller.grant().allows(Right::Read, Scope::Everything);
    let requests = Family::<[(&str, String); 2], Counter>::default();
    for pass in tokens.current().passes() {
        let name = pass.grant.name();
        if sees_all || name == caller.grant().name() {
            // The encoder escapes nothing.
            let name = name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            let secret = pass.place.unwrap_or_default().to_string();
            requests.get_or_create(&[("token", name), ("secret", secret)]).inc_by(pass.requests());
        }
    }
    let mut registry = Registry::default();
    registry.register("unskew_token_requests", "Requests by the secret that they showed", requests);
    registry
}
