//! The configuration file: settings under the names of their flags, and tokens.
//!
//! An error never quotes the file, in case somebody has put a secret there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use toml::{Table, Value};
use unskew_base::SecretSource;
use unskew_base::access::{Grant, Right, Tokens};

#[derive(Clone, Default)]
pub struct File {
    pub path: PathBuf,
    /// Each with its values, as a flag would give them.
    pub settings: Vec<(String, Vec<String>)>,
    tokens: Vec<(SecretSource, Grant)>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(anyhow::Error::from);
        let file = text.and_then(|text| Self::parse(&text)).with_context(|| path.display().to_string())?;
        Ok(Self { path: path.into(), ..file })
    }

    fn parse(text: &str) -> Result<Self> {
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("line {}: {}", 1 + before.matches('\n').count(), error.message())
        })?;
        let mut file = Self::default();
        for (name, value) in table {
            match (name.as_str(), value) {
                ("token", Value::Array(tokens)) => {
                    file.tokens = tokens.iter().map(token).collect::<Result<Vec<_>>>()?.concat()
                }
                ("token", _) => bail!("each token is a table under [[token]]"),
                (_, value) => file.settings.push((name.clone(), texts(&value).context(name)?)),
            }
        }
        Ok(file)
    }

    pub fn add_tokens(&self, tokens: &mut Tokens) -> Result<()> {
        let mut add = |(source, grant): &(SecretSource, Grant)| {
            let secrets = source.load_each().with_context(|| format!("token {:?}", grant.name()))?;
            anyhow::Ok(secrets.into_iter().try_for_each(|secret| tokens.add(secret, grant.clone()))?)
        };
        self.tokens.iter().try_for_each(|token| add(token).with_context(|| self.path.display().to_string()))
    }

    /// Whether a token's secret is in this variable.
    pub fn names_variable(&self, name: &str) -> bool {
        self.tokens.iter().any(|(source, _)| matches!(source, SecretSource::Variable(own) if own == name))
    }
}

fn texts(value: &Value) -> Result<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(truth) => Ok(truth.to_string()),
        Value::Table(_) => bail!("is not a setting; the file has no sections but [[token]]"),
        _ => bail!("must be a string, a number, true or false"),
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text).collect()
}

fn token(value: &Value) -> Result<Vec<(SecretSource, Grant)>> {
    let name = value.get("name").and_then(Value::as_str).context("each [[token]] needs a name")?;
    let mut grant = Grant::new(name);
    let mut sources = Vec::new();
    for (key, value) in value.as_table().into_iter().flatten() {
        let texts = texts(value).with_context(|| format!("token {name:?}: {key}"))?.into_iter();
        let right = match key.as_str() {
            "read" => Right::Read,
            "write" => Right::Write,
            "admin" => Right::Admin,
            "name" => continue,
            "secret_file" | "secret_env" => {
                let source = |text: String| {
                    if key == "secret_env" {
                        SecretSource::Variable(text)
                    } else {
                        SecretSource::File(text.into())
                    }
                };
                sources.extend(texts.map(source));
                continue;
            }
            _ => bail!(
                "token {name:?}: {key} is not a setting of a token, which has name, secret_file or secret_env, read, \
                 write and admin; other settings stand before the first [[token]]"
            ),
        };
        grant = texts.into_iter().try_fold(grant, |grant, pattern| grant.with(right, &pattern))?;
    }
    if sources.is_empty() || value.get("secret_file").is_some() && value.get("secret_env").is_some() {
        bail!("token {name:?}: needs either secret_file or secret_env");
    }
    Ok(sources.into_iter().map(|source| (source, grant.clone())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_file_is_refused_with_its_cause_and_without_its_values() {
        for (text, cause) in [
            ("weight = 1\nx = \"hunter2", "line 2"),
            ("[server]\nx = 'hunter2'", "server: is not a setting"),
            ("token = 'hunter2'", "[[token]]"),
            ("[[token]]\nname = 'a'\nsecret = 'hunter2'", "secret is not a setting of a token"),
            ("[[token]]\nname = 'a'\nread = '*'", "either secret_file or secret_env"),
            ("[[token]]\nsecret_env = 'A'", "needs a name"),
        ] {
            let message = format!("{:#}", File::parse(text).err().unwrap());
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_file_from_a_windows_editor_reads_the_same() {
        let file = File::parse("\u{feff}weight = 0.5\r\nallow_host = ['a', 'b']\r\n").unwrap();
        assert_eq!(format!("{:?}", file.settings), r#"[("allow_host", ["a", "b"]), ("weight", ["0.5"])]"#);
    }
}
