//! What a connection has said about itself, and the commands that set it.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use unskew_base::Error;
use unskew_base::access::{Denial, Pass, Right, Scope};
use unskew_base::audit::Actor;

use super::about::REDIS_VERSION;
use super::{Command, EXCERPT, copy};
use crate::arguments::{integer, is, parse_integer};
use crate::audit;
use crate::failure::{Failure, Result, SYNTAX, excerpt};
use crate::limits::{DATABASES, NAME_BYTES};
use crate::reply::{OK, Protocol, Reply};
use crate::server::Server;
use crate::watch::Watched;

#[derive(Clone)]
pub struct Session {
    pub id: u64,
    pub database: usize,
    pub protocol: Protocol,
    pub watched: Watched,
    /// `None` until it has shown a token, where the server has any.
    pass: Option<Arc<Pass>>,
    peer: SocketAddr,
    name: String,
    /// Its name and version.
    library: [String; 2],
}

impl Session {
    pub fn new(server: &Server, id: u64, peer: SocketAddr) -> Self {
        Self {
            id,
            database: 0,
            protocol: Protocol::Resp2,
            watched: Watched::default(),
            pass: server.config.tokens.identify(None).ok(),
            peer,
            name: String::new(),
            library: Default::default(),
        }
    }

    pub fn reset(&mut self, server: &Server) {
        *self = Self { library: std::mem::take(&mut self.library), ..Self::new(server, self.id, self.peer) };
    }

    pub fn is_authenticated(&self) -> bool {
        self.pass.is_some()
    }

    pub fn actor(&self) -> Actor {
        Actor { pass: self.pass.clone(), from: Some(self.peer) }
    }

    /// Before each request. A session whose secret has been removed has to log in again.
    pub fn count_request(&mut self, server: &Server) {
        self.pass.take_if(|pass| server.config.tokens.renew(pass).is_err());
        self.pass.iter().for_each(|pass| pass.count_request());
    }

    /// Whether it has the right to a command on data, in the database that it has selected.
    pub fn may_run(&self, server: &Server, command: &Command) -> Result<(), Denial> {
        let spec = command.spec;
        let grant = &self.pass.as_ref().ok_or(Denial::NoToken)?.grant;
        let right = if spec.writes() { Right::Write } else { Right::Read };
        let reached = if spec.name == "flushall" {
            &server.databases[..]
        } else {
            &server.databases[self.database..][..1]
        };
        let target = copy::target_database(command).map(|number| &server.databases[number]);
        reached.iter().chain(target).try_for_each(|name| grant.check(right, Scope::Namespace(name)))
    }

    /// The password is a token's secret, and the user is `default` or that token's name.
    fn authenticate(&mut self, server: &Server, user: Option<&Bytes>, password: &Bytes) -> Result<()> {
        if server.config.tokens.current().is_empty() && user.is_none() {
            return Err(Failure::new(
                "AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        let pass = server.config.tokens.identify(Some(password)).and_then(|pass| {
            let is_named = user.is_none_or(|user| user == "default" || user == pass.grant.name());
            if is_named { Ok(pass) } else { Err(Denial::UnknownToken) }
        });
        self.pass = Some(pass.inspect_err(|denial| self.actor().log_refusal("auth", denial))?);
        audit::act_as(self.actor());
        Ok(())
    }
}

pub fn auth(session: &mut Session, server: &Server, arguments: &[Bytes]) -> Result<Reply> {
    match arguments {
        [password] => session.authenticate(server, None, password).map(|()| OK),
        [user, password] => session.authenticate(server, Some(user), password).map(|()| OK),
        _ => Err(SYNTAX),
    }
}

pub fn hello(session: &mut Session, server: &Server, arguments: &[Bytes]) -> Result<Reply> {
    let mut protocol = session.protocol;
    if let [version, options @ ..] = arguments {
        protocol = match parse_integer(version) {
            Some(2) => Protocol::Resp2,
            Some(3) => Protocol::Resp3,
            Some(_) => return Err(Failure::fixed("NOPROTO unsupported protocol version")),
            None => return Err(Failure::new("Protocol version is not an integer or out of range")),
        };
        introduce(session, server, options)?;
    }
    if !session.is_authenticated() {
        return Err(Denial::NoToken.into());
    }
    session.protocol = protocol;
    Ok(Reply::Map(vec![
        ("server", Reply::bulk("redis")),
        ("version", Reply::bulk(REDIS_VERSION)),
        ("proto", Reply::Integer(session.protocol as i64)),
        ("id", Reply::count(session.id)),
        ("mode", Reply::bulk("standalone")),
        ("role", Reply::bulk("master")),
        ("modules", Reply::array([])),
    ]))
}

fn introduce(session: &mut Session, server: &Server, mut options: &[Bytes]) -> Result<()> {
    loop {
        options = match options {
            [] => return Ok(()),
            [option, user, password, rest @ ..] if is(option, "auth") => {
                session.authenticate(server, Some(user), password).map(|()| rest)?
            }
            [option, name, rest @ ..] if is(option, "setname") => {
                session.name = word("Client names", name)?;
                rest
            }
            [option, ..] => {
                return Err(Failure::new(format_args!(
                    "Syntax error in HELLO option '{}'",
                    excerpt(option, EXCERPT)
                )));
            }
        }
    }
}

/// Also `ECHO`.
pub fn ping(_: &mut Session, _: &Server, arguments: &[Bytes]) -> Result<Reply> {
    match arguments {
        [] => Ok(Reply::Status("PONG")),
        [message] => Ok(Reply::Bulk(message.clone())),
        _ => Err(Failure::arity("ping")),
    }
}

pub fn unwatch(session: &mut Session, _: &Server, _: &[Bytes]) -> Result<Reply> {
    session.watched = Watched::default();
    Ok(OK)
}

pub fn select(session: &mut Session, _: &Server, arguments: &[Bytes]) -> Result<Reply> {
    session.database = database_number(&arguments[0])?;
    Ok(OK)
}

pub fn database_number(text: &[u8]) -> Result<usize> {
    let out_of_range = |_| {
        Failure::new(format_args!("value is out of range, value must between {} and {}", i32::MIN, i32::MAX))
    };
    let number = i32::try_from(integer(text)?).map_err(out_of_range)?;
    let number = usize::try_from(number).ok().filter(|number| *number < DATABASES);
    number.ok_or(Failure::fixed("ERR DB index is out of range"))
}

pub fn name(session: &mut Session, _: &Server, _: &[Bytes]) -> Result<Reply> {
    Ok(if session.name.is_empty() { Reply::Null } else { Reply::bulk(session.name.clone()) })
}

pub fn set_name(session: &mut Session, _: &Server, arguments: &[Bytes]) -> Result<Reply> {
    session.name = word("Client names", &arguments[0])?;
    Ok(OK)
}

pub fn set_info(session: &mut Session, _: &Server, arguments: &[Bytes]) -> Result<Reply> {
    match &arguments[0] {
        option if is(option, "lib-name") => session.library[0] = word("lib-name", &arguments[1])?,
        option if is(option, "lib-ver") => session.library[1] = word("lib-ver", &arguments[1])?,
        option => {
            return Err(Failure::new(format_args!("Unrecognized option '{}'", excerpt(option, EXCERPT))));
        }
    }
    Ok(OK)
}

pub fn describe(session: &mut Session, _: &Server, _: &[Bytes]) -> Result<Reply> {
    let Session { id, database, protocol, peer, name, library: [library, version], .. } = session;
    let protocol = *protocol as u8;
    Ok(Reply::Text(format!(
        "id={id} addr={peer} name={name} db={database} resp={protocol} lib-name={library} lib-ver={version}\n"
    )))
}

fn word(what: &str, bytes: &[u8]) -> Result<String> {
    Error::at_most(what, bytes.len(), NAME_BYTES, "bytes")?;
    match bytes.iter().all(u8::is_ascii_graphic) {
        true => Ok(String::from_utf8_lossy(bytes).into_owned()),
        false => {
            Err(Failure::new(format_args!("{what} cannot contain spaces, newlines or special characters.")))
        }
    }
}
