//! A server with TLS and a token for each right.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use unskew_base::tls::testing::Authority;
use unskew_client::Client;
use unskew_store::Location;

use super::{Output, Server};

pub const ADMIN: &str = "admin-secret-0123456789";
pub const WRITER: &str = "writer-secret-0123456789";
pub const READER: &str = "reader-secret-0123456789";
pub const OWNER: &str = "owner-secret-0123456789";
pub const CONFIG: &str = r#"
log_level = "debug"
resp_listen = "127.0.0.1:0"
resp_namespace = "app-redis"
tls_cert = "cert.pem"
tls_key = "key.pem"
tls_ca = "ca.pem"

[[token]]
name = "writer"
secret_file = "writer"
write = ["app-*"]

[[token]]
name = "owner"
secret_file = "owner"
admin = ["app-*"]

[[token]]
name = "reader"
secret_env = "UNSKEW_READER"
read = ["app-chat", "app-sets", "app-redis", "app-home", "people"]
"#;

/// A folder of certificates, secrets and a configuration file.
pub struct Keys {
    pub folder: TempDir,
    pub authority: Authority,
}

impl Keys {
    pub fn new() -> Self {
        let keys = Self { folder: TempDir::new().unwrap(), authority: Authority::new() };
        keys.write("unskew.toml", CONFIG);
        keys.write("writer", &format!("{WRITER}\r\n"));
        keys.write("owner", OWNER);
        keys.renew();
        keys
    }

    pub fn renew(&self) {
        let (cert, key) = self.authority.issue();
        [("ca.pem", self.authority.pem()), ("cert.pem", cert), ("key.pem", key)]
            .iter()
            .for_each(|(name, text)| self.write(name, text));
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, store: &Location) -> Command {
        let mut command = Server::command_at("127.0.0.1:0", store);
        command.current_dir(&self.folder).args(["--config", "unskew.toml", "--ramp", "0"]);
        command.envs([("UNSKEW_ADMIN_TOKEN", ADMIN), ("UNSKEW_READER", READER)]);
        command
    }

    pub async fn serve(&self, command: Command) -> Server {
        Server::launch(command, |client| client.token(ADMIN).ca_pem(self.authority.pem())).await
    }

    pub async fn client(&self, server: &Server, token: &str) -> Result<Client, unskew_client::Error> {
        Client::builder(&server.url).token(token).ca_pem(self.authority.pem()).connect().await
    }

    pub fn run(&self, server: &Server, token: &str, line: &str) -> Output {
        Output::of(server.command(line).env("UNSKEW_CA", self.path("ca.pem")).env("UNSKEW_TOKEN", token))
    }

    /// The status and the body. With no `body` it is a GET.
    pub fn curl(&self, server: &Server, token: &str, path: &str, body: Option<&Value>) -> (u16, String) {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "-w", "%{http_code}", "--cacert"]).arg(self.path("ca.pem"));
        curl.args(["-H", &format!("authorization: Bearer {token}"), &format!("{}{path}", server.url)]);
        match body {
            Some(body) => curl.args(["-H", "content-type: application/json", "-d", &body.to_string()]),
            None => curl.arg("--http1.1"),
        };
        let mut text = Output::of(&mut curl).text();
        (text.split_off(text.len() - 3).parse().unwrap(), text)
    }

    #[track_caller]
    pub fn call(&self, server: &Server, token: &str, method: &str, body: Value) -> Value {
        let (status, text) = self.curl(server, token, &format!("/unskew.v1.{method}"), Some(&body));
        assert_eq!(status, 200, "{method}: {text}");
        serde_json::from_str(&text).unwrap()
    }
}
