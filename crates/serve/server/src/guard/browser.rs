//! Keeps other sites' pages, in the browser of someone who can reach the server, from calling it.
//!
//! A page has two ways. It can send a request across origins, which the browser marks. Or its site can point its own name
//! at the server's address, and then the request looks like the dashboard's but for the name in `Host`. A token stops
//! that one. So a server without tokens answers a browser only under an address, or under a name that it was told of.

use std::net::{IpAddr, SocketAddr};

use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{Request, Version};
use tonic::Status;

pub(crate) struct Browsers {
    /// `None` where any will do.
    names: Option<Vec<String>>,
    is_loopback: bool,
}

impl Browsers {
    pub fn new(listen: SocketAddr, advertised: &str, allowed: &[String], has_tokens: bool) -> Self {
        let names = allowed.iter().map(String::as_str).chain([advertised]).filter_map(host_of);
        Self {
            names: (!has_tokens).then(|| names.collect()),
            is_loopback: listen.ip().to_canonical().is_loopback(),
        }
    }

    pub fn check<B>(&self, request: &Request<B>) -> Result<(), Status> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = request.uri().authority().map(Authority::as_str).or_else(|| header(HOST.as_str()));
        let origin = header(ORIGIN.as_str());
        let is_foreign = match (header("sec-fetch-site"), origin) {
            // A proxy may have changed the host, but not this.
            (Some(site), _) => !matches!(site, "same-origin" | "none"),
            (None, Some(origin)) => origin
                .split_once("://")
                .zip(host)
                .is_none_or(|((_, from), to)| !from.eq_ignore_ascii_case(to)),
            (None, None) => false,
        };
        if is_foreign {
            return Err(Status::permission_denied("a web page of another origin may not call this server"));
        }
        // A browser's GET has no origin, and its HTTP/2 needs a certificate for the name.
        let may_be_browser = origin.is_some() || self.is_loopback && request.version() < Version::HTTP_2;
        match host {
            Some(host) if may_be_browser && !self.answers_to(host) => {
                Err(Status::permission_denied(format!(
                    "this server has no tokens, and so does not answer to the name {host:?} unless --allow-host gives it"
                )))
            }
            _ => Ok(()),
        }
    }

    fn answers_to(&self, authority: &str) -> bool {
        let Some(names) = &self.names else { return true };
        host_of(authority).is_some_and(|host| {
            host.parse::<IpAddr>().is_ok()
                || host.rsplit('.').next() == Some("localhost")
                || names.contains(&host)
        })
    }
}

fn host_of(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().trim_matches(['[', ']', '.']).to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(listen: &str, has_tokens: bool, headers: &str) -> bool {
        let browsers = Browsers::new(listen.parse().unwrap(), "node-1:7070", &["Proxy".into()], has_tokens);
        let headers = headers.split(' ').filter_map(|header| header.split_once('='));
        let request = headers.fold(Request::builder(), |request, (name, value)| request.header(name, value));
        browsers.check(&request.body(()).unwrap()).is_ok()
    }

    #[test]
    fn only_the_servers_own_page_and_programs_pass() {
        // On loopback, beyond it, and with tokens.
        for (headers, expected) in [
            ("host=127.0.0.1:7070", [true, true, true]),
            ("host=[::1]:7070 origin=http://[::1]:7070", [true, true, true]),
            ("host=localhost:7070 origin=https://proxy sec-fetch-site=same-origin", [true, true, true]),
            ("host=node-1:7070 origin=http://node-1:7070", [true, true, true]),
            ("host=proxy origin=https://proxy", [true, true, true]),
            ("host=service:7070", [false, true, true]),
            ("host=localhost.example:7070 origin=http://localhost.example:7070", [false, false, true]),
            ("host=127.0.0.1:7070 origin=https://site.example", [false, false, false]),
            ("host=127.0.0.1:7070 origin=http://127.0.0.1:3000", [false, false, false]),
            ("host=127.0.0.1:7070 origin=null", [false, false, false]),
            ("host=127.0.0.1:7070 sec-fetch-site=cross-site", [false, false, false]),
        ] {
            let servers = [("127.0.0.1:1", false), ("0.0.0.0:1", false), ("0.0.0.0:1", true)];
            assert_eq!(
                servers.map(|(listen, has_tokens)| passes(listen, has_tokens, headers)),
                expected,
                "{headers}"
            );
        }
    }
}
