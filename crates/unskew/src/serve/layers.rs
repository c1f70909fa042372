//! A flag wins over its variable, the variable over the file, and the file over the default.
//!
//! The parser of the command line does it all: each flag gets a variable, and the file's values become the flags'
//! defaults. So the three cannot differ in their names or in what they take.

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args as _, Command};
use unskew_store::Location;

use super::file::File;
use super::{Args, kafka, security};
use crate::proxy;

const PREFIX: &str = "UNSKEW_";
/// Those of the secrets, and of the commands that are clients.
const OTHER_VARIABLES: [&str; 8] = [
    security::ADMIN_TOKEN,
    security::PEER_TOKEN,
    kafka::PASSWORD,
    unskew_store::Security::PASSWORD_VARIABLE,
    "UNSKEW_SERVER",
    "UNSKEW_TOKEN",
    "UNSKEW_TOKEN_FILE",
    "UNSKEW_CA",
];

pub fn with_variables(command: Command) -> Command {
    command.mut_args(|arg| {
        let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
        let arg = if is_switch { arg.value_parser(BoolishValueParser::new()) } else { arg };
        let name = variable(arg.get_id().as_str());
        arg.env(name).hide_env_values(true)
    })
}

pub fn with_file(command: Command, file: &File) -> Result<Command> {
    file.settings.iter().cloned().try_fold(command, |command, (name, values)| {
        let id = name.replace('-', "_");
        let arg = command.get_arguments().find(|arg| arg.get_id() == &id && id != "config");
        arg.ok_or_else(|| unknown(command.get_name(), &name, settings(&command)))
            .and_then(|arg| check(arg, &values).context(name))
            .with_context(|| file.path.display().to_string())?;
        Ok(command.mut_arg(id, |arg| arg.default_values(values)))
    })
}

fn check(arg: &Arg, values: &[String]) -> Result<()> {
    ensure!(values.len() == 1 || matches!(arg.get_action(), ArgAction::Append), "takes one value");
    let alone = Arg::new("value")
        .allow_hyphen_values(true)
        .ignore_case(true)
        .value_parser(arg.get_value_parser().clone());
    for value in values {
        if let Err(error) = Command::new("").arg(alone.clone()).try_get_matches_from(["", value]) {
            let known: Vec<_> =
                arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
            match std::error::Error::source(&error) {
                Some(cause) => bail!("{cause}"),
                None if known.is_empty() => bail!("needs a value"),
                None => bail!("must be one of {}", known.join(", ")),
            }
        }
    }
    Ok(())
}

/// Refuses a variable that looks like a setting and is none. A server and a proxy may share an environment.
pub fn check_variables(command: &str, file: &File, store: Option<&Location>) -> Result<()> {
    let commands = [Args::augment_args, proxy::Args::augment_args].map(|augment| augment(Command::new("")));
    let variables = commands.iter().flat_map(settings).map(|id| variable(&id));
    let known: Vec<_> = variables.chain(OTHER_VARIABLES.map(String::from)).collect();
    let password = if let Some(Location::Cql(cql)) = store { cql.security.password.clone() } else { None };
    let is_secret = |name: &str| {
        file.names_variable(name) || password == Some(unskew_base::SecretSource::Variable(name.into()))
    };
    // Kubernetes and Docker make variables with these words for a service that is called unskew.
    let is_foreign = |name: &str| name.split('_').any(|word| ["PORT", "SERVICE", "TEST"].contains(&word));
    let mut names = std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with(PREFIX));
    match names.find(|name| !known.contains(name) && !is_secret(name) && !is_foreign(name)) {
        Some(name) => Err(unknown(command, &name, known).context("the environment")),
        None => Ok(()),
    }
}

fn settings(command: &Command) -> Vec<String> {
    command.get_arguments().map(|arg| arg.get_id().to_string()).collect()
}

fn variable(id: &str) -> String {
    format!("{PREFIX}{}", id.to_uppercase())
}

fn unknown(command: &str, name: &str, known: Vec<String>) -> anyhow::Error {
    let near = known.into_iter().map(|other| (strsim::damerau_levenshtein(name, &other), other));
    match near.min().filter(|(distance, _)| (1..=3).contains(distance)) {
        Some((_, other)) => anyhow!("{name} is not a setting; did you mean {other}?"),
        None => anyhow!("{name} is not a setting; `unskew {command} --help` lists them"),
    }
}
