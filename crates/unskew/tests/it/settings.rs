//! Flags, variables and the configuration file.

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Output, Server, Site, unskew};

#[tokio::test(flavor = "multi_thread")]
async fn a_flag_wins_over_its_variable_and_that_over_the_file() {
    let site = Site::new().await;
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("unskew.toml");
    std::fs::write(&file, "weight = 2\nblock_cache = '4MiB'\ninsecure = true\nallow_host = ['a', 'b']\n")
        .unwrap();
    for (variable, flag, expected) in
        [(None, None, 2.0), (Some("3"), None, 3.0), (Some("3"), Some("--weight=4"), 4.0)]
    {
        let mut command = Server::command_at("127.0.0.1:0", &site.location);
        command.env("UNSKEW_CONFIG", &file).env("UNSKEW_PORT", "tcp://from.kubernetes");
        command.envs(variable.map(|weight| ("UNSKEW_WEIGHT", weight))).args(flag);
        let server = Server::launch(command, |client| client).await;
        let members = server.call("Cluster/Members", json!({}));
        let own = members["members"].as_array().unwrap().iter().find(|member| member["isSelf"] == true);
        assert_eq!(own.unwrap()["weight"], expected);
    }
}

#[test]
fn a_wrong_setting_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let serve = || {
        let mut command = unskew();
        command.current_dir(&folder).args(["serve", "--listen", "127.0.0.1:0"]);
        command
    };
    for (text, status, cause) in [
        ("blok_cache = '1MiB'", 2, "unskew.toml: blok_cache is not a setting; did you mean block_cache?"),
        ("block_cache = 'much'", 2, "unskew.toml: block_cache: expected a size"),
        ("log_format = 'xml'", 2, "log_format: must be one of text, json"),
        ("log_level = 'inof'", 2, "log_level: expected error, warn"),
        ("weight = [1, 2]", 2, "weight: takes one value"),
        ("tls_cert = 'cert.pem'", 1, "--tls-key"),
        ("tls_cert = 'unskew.toml'\ntls_key = 'key.pem'", 1, "unskew.toml: holds no certificate"),
        ("kafka_tls = true", 1, "--kafka"),
        (
            "[[token]]\nname = 'app'\nsecret_env = 'ABSENT'",
            1,
            "token \"app\": the variable ABSENT: is not set",
        ),
    ] {
        std::fs::write(folder.path().join("unskew.toml"), text).unwrap();
        Output::of(serve().args(["--config", "unskew.toml"])).fails(status, cause);
    }
    Output::of(serve().args(["--config", "absent.toml"])).fails(2, "absent.toml");
    Output::of(serve().env("UNSKEW_ADMIN_TOKN", "x")).fails(1, "did you mean UNSKEW_ADMIN_TOKEN?");
    Output::of(serve().env("UNSKEW_ADMIN_TOKEN", "")).fails(1, "is empty");
    for url in ["cql://me:hunter2@127.0.0.1:1/ks", "cql://127.0.0.1:1/ks?user=me&password=hunter2"] {
        for output in
            [Output::of(serve().args(["--store", url])), Output::of(serve().env("UNSKEW_STORE", url))]
        {
            assert!(
                output.stderr.contains("password_file") && !output.stderr.contains("hunter2"),
                "{output:?}"
            );
        }
    }
    assert!(!folder.path().join("unskew-data").exists());
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"eval "$("$0" completions bash)"; COMP_WORDS=(unskew serve --tls-ce); COMP_CWORD=2
        _unskew unskew --tls-ce serve; echo "${COMPREPLY[@]}""#;
    let output =
        Output::of(std::process::Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_unskew")]));
    assert_eq!(output.text(), "--tls-cert\n");
}
