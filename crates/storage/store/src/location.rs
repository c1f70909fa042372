//! Where a store is: a folder, or `cql://HOST[:PORT][,HOST...]/KEYSPACE[?OPTION=VALUE&...]`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use unskew_base::Error;

use crate::Security;

const DEFAULT_PORT: u16 = 9042;
const FORM: &str = "cql://HOST[:PORT][,HOST...]/KEYSPACE";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Embedded(PathBuf),
    Cql(CqlLocation),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CqlLocation {
    /// The nodes to try first, as `host:port`.
    pub hosts: Vec<String>,
    pub keyspace: String,
    /// Replicas in each data centre, should the keyspace have to be created.
    pub replication: Option<NonZeroU16>,
    /// The local data centre. By default it is that of `hosts`.
    pub dc: Option<String>,
    pub quorum: Quorum,
    /// The percentage of reads that may get a second attempt while the first is slow. 0 turns that off.
    pub hedge: Option<u8>,
    pub tables: Box<TableOptions>,
    pub security: Box<Security>,
}

/// The maps that new tables get as CQL options. An empty one leaves the database's default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableOptions {
    pub compaction: BTreeMap<String, String>,
    pub compression: BTreeMap<String, String>,
}

impl TableOptions {
    /// Whether `name` is one of these options.
    fn set(&mut self, name: &str, value: &str) -> bool {
        let (map, key) = match name.split_once('.').filter(|(_, key)| !key.is_empty()) {
            Some(("compaction", key)) => (&mut self.compaction, key),
            Some(("compression", key)) => (&mut self.compression, key),
            _ => return false,
        };
        map.insert(key.into(), value.into());
        true
    }

    fn options(&self) -> impl Iterator<Item = String> {
        let maps = [("compaction", &self.compaction), ("compression", &self.compression)];
        maps.into_iter()
            .flat_map(|(name, map)| map.iter().map(move |(key, value)| format!("{name}.{key}={value}")))
    }
}

/// Whose replicas an ordinary read or write waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quorum {
    /// Writes at `EACH_QUORUM`, so that reads at `LOCAL_QUORUM` see them in every data centre.
    #[default]
    Each,
    /// `LOCAL_QUORUM`.
    Local,
    /// `QUORUM`.
    Global,
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let location = match text.split_once("://") {
            Some(("cql", rest)) => parse_cql(rest).map(Self::Cql),
            Some((scheme, _)) => Err(format!("the scheme {scheme:?} is unknown; give a folder or {FORM}")),
            None if text.is_empty() || text.starts_with("cql:") => Err(format!("give a folder or {FORM}")),
            None => Ok(Self::Embedded(text.into())),
        };
        location.map_err(|problem| Error::invalid("store", problem))
    }
}

fn parse_cql(text: &str) -> Result<CqlLocation, String> {
    let (address, options) = text.split_once('?').unwrap_or((text, ""));
    if address.contains('@') {
        return Err("a login does not go before the host; add ?user=NAME&password_file=FILE&tls=true".into());
    }
    let (hosts, keyspace) = address.split_once('/').ok_or(format!("the keyspace is missing from {FORM}"))?;
    check_keyspace(keyspace)?;
    let hosts = hosts.split(',').map(parse_host).collect::<Result<_, _>>()?;
    let mut location = CqlLocation { hosts, keyspace: keyspace.into(), ..CqlLocation::default() };
    for option in options.split('&').filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        location.set(name, value)?;
    }
    if !location.tables.compaction.is_empty() && !location.tables.compaction.contains_key("class") {
        return Err("options of compaction need compaction.class".into());
    }
    location.security.check()?;
    Ok(location)
}

fn parse_host(text: &str) -> Result<String, String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok().filter(|port| *port != 0)),
        _ => (text, Some(DEFAULT_PORT)),
    };
    let valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)),
    };
    match port {
        Some(port) if valid => Ok(format!("{host}:{port}")),
        _ => Err(format!("{text:?} is not HOST or HOST:PORT, with a port from 1 to 65535")),
    }
}

/// The name goes into CQL text, so nothing but a plain word may pass.
pub(crate) fn check_keyspace(name: &str) -> Result<(), String> {
    if !(1..=48).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("the keyspace {name:?} must have 1 to 48 characters of [A-Za-z0-9_]"));
    }
    if name == "system" || name.starts_with("system_") {
        return Err(format!("the keyspace {name:?} is the database's own"));
    }
    Ok(())
}

impl CqlLocation {
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let wrong = |expected: &str| format!("the option {name} must be {expected}, not {value:?}");
        match (name, value) {
            ("replication", _) => self.replication = Some(value.parse().map_err(|_| wrong("1 to 65535"))?),
            ("dc", "") => return Err(wrong("the name of a data centre")),
            ("dc", _) => self.dc = Some(value.into()),
            ("consistency", "each_quorum") => self.quorum = Quorum::Each,
            ("consistency", "local_quorum") => self.quorum = Quorum::Local,
            ("consistency", "quorum") => self.quorum = Quorum::Global,
            ("consistency", _) => return Err(wrong("each_quorum, local_quorum or quorum")),
            ("hedge", _) => {
                let percent = value.parse().ok().filter(|percent| *percent <= 50);
                self.hedge = Some(percent.ok_or_else(|| wrong("a percentage from 0 to 50"))?);
            }
            _ if self.tables.set(name, value) || self.security.set(name, value)? => {}
            _ => {
                let known = format!(
                    "replication, dc, consistency, hedge, compaction.KEY, compression.KEY, {}",
                    Security::OPTIONS
                );
                return Err(format!("the option {name:?} is unknown; there are {known}"));
            }
        }
        Ok(())
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embedded(folder) => folder.display().fmt(f),
            Self::Cql(location) => location.fmt(f),
        }
    }
}

impl Display for CqlLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cql://{}/{}", self.hosts.join(","), self.keyspace)?;
        let options = [
            self.replication.map(|replicas| format!("replication={replicas}")),
            self.dc.as_ref().map(|dc| format!("dc={dc}")),
            (self.quorum == Quorum::Local).then(|| "consistency=local_quorum".into()),
            (self.quorum == Quorum::Global).then(|| "consistency=quorum".into()),
            self.hedge.map(|percent| format!("hedge={percent}")),
        ];
        let options =
            options.into_iter().flatten().chain(self.tables.options()).chain(self.security.options());
        for (index, option) in options.enumerate() {
            write!(f, "{}{option}", if index == 0 { '?' } else { '&' })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_prints_as_it_parses() {
        let location: Location =
            "cql://a,b:1,[::1]/ks?hedge=0&dc=east&consistency=quorum&replication=2".parse().unwrap();
        let text = "cql://a:9042,b:1,[::1]:9042/ks?replication=2&dc=east&consistency=quorum&hedge=0";
        assert_eq!(location.to_string(), text);
        assert_eq!(text.parse(), Ok(location));
        let text =
            "cql://a:1/ks?user=me@here&password_env=P&tls=true&tls_ca=c&tls_cert=d&tls_key=e&tls_verify=ca";
        assert_eq!(text.parse::<Location>().unwrap().to_string(), text);
        let text =
            "cql://a:1/ks?consistency=local_quorum&compaction.class=A&compression.chunk_length_in_kb=4";
        assert_eq!(text.parse::<Location>().unwrap().to_string(), text);
        assert_eq!("cql://a/ks?consistency=each_quorum".parse::<Location>(), "cql://a/ks".parse());
        let text = "cql://a:1/ks?user=me&insecure_plaintext=true";
        assert_eq!(text.parse::<Location>().unwrap().to_string(), text);
        assert_eq!("./data".parse(), Ok(Location::Embedded("./data".into())));
    }

    #[test]
    fn a_wrong_location_is_refused_with_its_cause() {
        for (text, cause) in [
            ("", "give a folder"),
            ("cql:/a/ks", "give a folder"),
            ("redis://a/ks", "\"redis\""),
            ("cql://a", "keyspace is missing"),
            ("cql://a/k\"s", "1 to 48"),
            ("cql://a/system_auth", "database's own"),
            ("cql:///ks", "HOST"),
            ("cql://a:70000/ks", "65535"),
            ("cql://me:secret@a/ks", "password_file"),
            ("cql://a/ks?user=me&password=secret", "password_file"),
            ("cql://a/ks?password_env=P", "user"),
            ("cql://a/ks?user=me", "insecure_plaintext=true"),
            ("cql://a/ks?tls_cert=c", "together"),
            ("cql://a/ks?tls_verify=ca", "tls_ca"),
            ("cql://a/ks?replicas=3", "\"replicas\""),
            ("cql://a/ks?replication=0", "replication"),
            ("cql://a/ks?compaction=Leveled", "compaction.KEY"),
            ("cql://a/ks?compaction.enabled=true", "compaction.class"),
            ("cql://a/ks?hedge=51", "0 to 50"),
            ("cql://a/ks?consistency=one", "local_quorum or quorum"),
        ] {
            let message = text.parse::<Location>().unwrap_err().message;
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
