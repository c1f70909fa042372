//! Runs the binary to its end.

use std::process::{Command, Stdio};

use serde_json::Value;

pub fn unskew() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unskew"));
    command.env_remove("UNSKEW_SERVER").stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// What a command that succeeded printed.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn prints(self, part: &str) {
        let text = self.text();
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }

    /// Checks for this status and a single line of error that holds `part`.
    #[track_caller]
    pub fn fails(self, status: i32, part: &str) {
        assert_eq!((self.status, self.stderr.lines().count()), (Some(status), 1), "{self:?}");
        assert!(
            self.stderr.starts_with("error: ") && self.stderr.contains(part),
            "{part:?} is not in {self:?}"
        );
    }
}
