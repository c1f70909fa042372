//! A server on a folder, and each kind of data as a list of names that can be added, removed and read.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Server, unskew};

const TIMEOUT: Duration = Duration::from_secs(120);
const TIME: &str = "2024-01-01T00:00:00Z";
/// What an event, a record, a post or a plain value holds, and the same in base64.
const FILLER: (&str, &str, usize) = ("aaa", "YWFh", 500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Event,
    Record,
    Member,
    Post,
    Follow,
    RedisValue,
    RedisMember,
}

pub const KINDS: [Kind; 7] =
    [Kind::Event, Kind::Record, Kind::Member, Kind::Post, Kind::Follow, Kind::RedisValue, Kind::RedisMember];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Add,
    Remove,
    /// An addition that the server must refuse.
    AddWrongly,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Acknowledged,
    /// It did not happen.
    Refused(String),
    /// It may have happened.
    Uncertain(String),
}

/// `unskew serve` on `folder`, as the last arguments of `wrapper` if there is one.
pub fn serve(folder: &Path, wrapper: &[&str]) -> Command {
    let mut command = unskew();
    if let [program, arguments @ ..] = wrapper {
        let own = std::mem::replace(&mut command, Command::new(program));
        command.args(arguments).arg(own.get_program());
    }
    command.args(
        "serve --listen 127.0.0.1:0 --resp-listen 127.0.0.1:0 --resp-namespace redis --store".split(' '),
    );
    command.arg(folder);
    command
}

pub struct ServerUnderTest {
    pub server: Server,
    pub caller: Caller,
}

impl ServerUnderTest {
    pub async fn start(folder: &Path, wrapper: &[&str]) -> Self {
        let mut server = Server::launch(serve(folder, wrapper), |client| client).await;
        let redis = server.stdout.next().unwrap().unwrap().strip_prefix("and on redis://").unwrap().into();
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(TIMEOUT)).build().new_agent();
        Self { caller: Caller { url: server.url.clone(), redis, agent }, server }
    }

    /// Starts one on a new folder, with a namespace of each kind that is named after the kind.
    pub async fn create(folder: &Path, wrapper: &[&str]) -> Self {
        let node = Self::start(folder, wrapper).await;
        for kind in ["events", "records", "sets", "feeds"] {
            node.server.call("Namespaces/Create", json!({"name": kind, kind: {}}));
        }
        node.server.call("Namespaces/Create", json!({"name": "redis", "sets": {}}));
        node
    }
}

/// Calls a server that may die meanwhile.
pub struct Caller {
    url: String,
    redis: String,
    agent: ureq::Agent,
}

impl Caller {
    pub fn change(&self, kind: Kind, change: Change, name: &str) -> Answer {
        use {Change::*, Kind::*};
        let text = FILLER.0.repeat(FILLER.2);
        let bytes = FILLER.1.repeat(FILLER.2);
        let too_long = "x".repeat(5_000);
        let names = if change == AddWrongly { vec![name, &too_long] } else { vec![name] };
        let event = |id: &&str| json!({"series": "k", "time": TIME, "id": id, "items": {"text": text}});
        let follow = |followee: &&str| json!({"follower": "k", "followee": followee});
        let events = Value::from_iter(names.iter().map(event));
        let follows = Value::from_iter(names.iter().map(follow));
        let post = |text: &str| json!({"author": "k", "id": name, "time": TIME, "items": {"text": text}});
        let (method, request) = match (kind, change) {
            (Event, Remove) => {
                ("Events/Delete", json!({"series": "k", "events": [{"time": TIME, "id": name}]}))
            }
            (Event, _) => ("Events/Write", json!({"events": events})),
            (Record, Add) => ("Records/Put", json!({"key": name, "value": bytes})),
            (Record, AddWrongly) => ("Records/Put", json!({"key": name, "value": bytes, "ifVersion": 1})),
            (Record, Remove) => ("Records/Delete", json!({"key": name})),
            (Member, Remove) => ("Sets/Remove", json!({"key": "k", "members": names})),
            (Member, _) => ("Sets/Add", json!({"key": "k", "members": names})),
            (Post, Add) => ("Feeds/Post", post(&text)),
            (Post, AddWrongly) => ("Feeds/Post", post(&text.repeat(50))),
            (Post, Remove) => ("Feeds/DeletePost", json!({"author": "k", "id": name, "time": TIME})),
            (Follow, Remove) => ("Feeds/Unfollow", json!({"follows": follows})),
            (Follow, _) => ("Feeds/Follow", json!({"follows": follows})),
            (RedisValue, Add) => return self.redis(&format!("SET {name} {text}")),
            (RedisValue, AddWrongly) => return self.redis(&format!("SET {name} {text} EX 0")),
            (RedisValue, Remove) => return self.redis(&format!("DEL {name}")),
            (RedisMember, Remove) => return self.redis(&format!("SREM k {name}")),
            (RedisMember, _) => return self.redis(&format!("SADD k {}", names.join(" "))),
        };
        match self.call(method, &method.split('/').next().unwrap().to_lowercase(), request) {
            Ok(answer) if answer["code"].is_null() => Answer::Acknowledged,
            Ok(error) if error["code"] != "unknown" => Answer::Refused(error.to_string()),
            Ok(error) => Answer::Uncertain(error.to_string()),
            Err(error) => Answer::Uncertain(error.to_string()),
        }
    }

    /// The names that are there. It checks that what they hold is whole.
    pub fn names(&self, kind: Kind) -> BTreeSet<String> {
        let (method, namespace, mut request, list) = match kind {
            Kind::Event => ("Events/Read", "events", json!({"series": "k"}), "events"),
            Kind::Record => ("Records/List", "records", json!({}), "records"),
            Kind::Member => ("Sets/Members", "sets", json!({"key": "k"}), "members"),
            Kind::Post => ("Feeds/Posts", "feeds", json!({"author": "k", "pageSize": 1_000}), "posts"),
            Kind::Follow => ("Feeds/Following", "feeds", json!({"user": "k"}), "users"),
            Kind::RedisValue => ("Records/List", "redis", json!({}), "records"),
            Kind::RedisMember => ("Sets/Members", "redis", json!({"key": "k"}), "members"),
        };
        let mut names = BTreeSet::new();
        loop {
            let page = self.call(method, namespace, request.clone()).unwrap();
            assert!(page["code"].is_null(), "{method}: {page}");
            names.extend(page[list].as_array().into_iter().flatten().map(name_of));
            let Some(token) = page.get("nextPageToken") else { return names };
            request["pageToken"] = token.clone();
        }
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let response = self.agent.get(format!("{}{path}", self.url)).call().unwrap();
        (response.status().as_u16(), response.into_body().read_to_string().unwrap())
    }

    fn call(&self, method: &str, namespace: &str, mut request: Value) -> anyhow::Result<Value> {
        request["namespace"] = namespace.into();
        let call =
            self.agent.post(format!("{}/unskew.v1.{method}", self.url)).content_type("application/json");
        Ok(serde_json::from_reader(BufReader::new(
            call.send(request.to_string())?.into_body().into_reader(),
        ))?)
    }

    fn redis(&self, command: &str) -> Answer {
        let mut line = String::new();
        let asked = TcpStream::connect(&self.redis).and_then(|mut socket| {
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.write_all(format!("{command}\r\n").as_bytes())?;
            BufReader::new(socket).read_line(&mut line)
        });
        match line.trim_end() {
            "+OK" | ":1" => Answer::Acknowledged,
            error if error.starts_with('-') && !error.starts_with("-UNCERTAIN") => Answer::Refused(line),
            _ => Answer::Uncertain(format!("{line} {asked:?}")),
        }
    }
}

fn name_of(entry: &Value) -> String {
    let name = match entry {
        Value::String(_) => entry,
        _ if entry["items"]["text"] == FILLER.0.repeat(FILLER.2) => &entry["id"],
        _ if entry["value"] == FILLER.1.repeat(FILLER.2) => &entry["key"],
        _ => panic!("{entry} is not what was written"),
    };
    name.as_str().unwrap().into()
}
