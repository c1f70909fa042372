//! What tools ask about the server: `INFO`, `CONFIG GET` and `COMMAND`.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use unskew_base::Error;

use super::spec::Keys;
use super::{Session, Spec, table};
use crate::arguments::is;
use crate::failure::Result;
use crate::glob::Pattern;
use crate::limits::{ARGUMENT_BYTES, DATABASES};
use crate::reply::{Reply, Shape};
use crate::server::Server;

/// The Redis whose replies these are. Clients choose their commands by it.
pub const REDIS_VERSION: &str = "7.0.15";
/// The commands or patterns that one request may ask about.
const MOST_NAMES: usize = 1_024;

pub fn info(_: &mut Session, server: &Server, wanted: &[Bytes]) -> Result<Reply> {
    let is_wanted = |title| {
        wanted.is_empty()
            || wanted
                .iter()
                .any(|word| [title, "all", "default", "everything"].iter().any(|name| is(word, name)))
    };
    let section = |(title, lines): (_, Vec<String>)| {
        is_wanted(title).then(|| format!("# {title}\r\n{}\r\n", lines.join("\r\n")))
    };
    Ok(Reply::Text(sections(server).into_iter().filter_map(section).collect::<Vec<_>>().join("\r\n")))
}

fn sections(server: &Server) -> [(&'static str, Vec<String>); 5] {
    let about = vec![
        format!("redis_version:{REDIS_VERSION}"),
        format!("unskew_version:{}", env!("CARGO_PKG_VERSION")),
        "redis_mode:standalone".into(),
        format!("tcp_port:{}", server.port),
        format!("uptime_in_seconds:{}", (server.env.instant() - server.started).as_secs()),
    ];
    let clients = vec![
        format!("connected_clients:{}", server.connected.load(Ordering::Relaxed)),
        format!("maxclients:{}", server.config.connections),
    ];
    [
        ("Server", about),
        ("Clients", clients),
        ("Persistence", vec!["loading:0".into()]),
        ("Replication", vec!["role:master".into(), "connected_slaves:0".into()]),
        ("Cluster", vec!["cluster_enabled:0".into()]),
    ]
}

/// The settings of a Redis that would behave most like this server.
pub fn settings(_: &mut Session, server: &Server, patterns: &[Bytes]) -> Result<Reply> {
    Error::at_most("the request", patterns.len(), MOST_NAMES, "patterns")?;
    let lower: Vec<_> = patterns.iter().map(|pattern| pattern.to_ascii_lowercase()).collect();
    let patterns = lower.iter().map(|pattern| Pattern::new(pattern)).collect::<Result<Vec<_>>>()?;
    let all = [
        ("appendfsync", Reply::bulk("always")),
        ("appendonly", Reply::bulk("yes")),
        ("databases", Reply::bulk(DATABASES.to_string())),
        ("maxclients", Reply::bulk(server.config.connections.to_string())),
        ("maxmemory", Reply::bulk("0")),
        ("maxmemory-policy", Reply::bulk("noeviction")),
        ("proto-max-bulk-len", Reply::bulk(ARGUMENT_BYTES.to_string())),
        ("save", Reply::bulk("")),
        ("timeout", Reply::bulk("0")),
    ];
    Ok(Reply::Map(
        all.into_iter()
            .filter(|(name, _)| patterns.iter().any(|pattern| pattern.matches(name.as_bytes())))
            .collect(),
    ))
}

pub fn commands(_: &mut Session, _: &Server, names: &[Bytes]) -> Result<Reply> {
    Error::at_most("the request", names.len(), MOST_NAMES, "commands")?;
    Ok(match names {
        [] => Reply::array(table::ALL.iter().map(describe)),
        _ => Reply::array(names.iter().map(|name| table::find(name).map_or(Reply::Null, describe))),
    })
}

fn describe(spec: &Spec) -> Reply {
    let mut flags = Vec::from_iter(spec.handler().map(|_| if spec.writes() { "write" } else { "readonly" }));
    flags.extend(matches!(spec.keys, Keys::Counted).then_some("movablekeys"));
    let positions = match spec.keys {
        Keys::First(0) | Keys::Counted => [0, 0, 0],
        Keys::First(count) => [1, count as i64, 1],
        Keys::Every(step) => [1, -1, step as i64],
    };
    let set = |items| Reply::List(Shape::Set, items);
    let head = [
        Reply::bulk(spec.name),
        Reply::Integer(spec.arity),
        set(flags.into_iter().map(Reply::Status).collect()),
    ];
    // No ACL categories, tips or key specifications.
    let tail = [
        set(Vec::new()),
        set(Vec::new()),
        set(Vec::new()),
        Reply::array(spec.subcommands.iter().map(describe)),
    ];
    Reply::array(head.into_iter().chain(positions.map(Reply::Integer)).chain(tail))
}

/// The names of a command's subcommands.
pub fn help(command: &[u8]) -> Reply {
    let subcommands = table::find(command).map_or(&[][..], |spec| spec.subcommands);
    Reply::array(subcommands.iter().map(|spec| Reply::Status(spec.last_word())))
}
