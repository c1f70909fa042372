//! The checkpoint: one JSON file that says what is being copied, and what is left.
//!
//! It is replaced by a rename, so a crash leaves the old one or the new one.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::migrate::walk::State;

const FORMAT: &str = "unskew-table-import";
/// Version 1 cuts a partition by its first clustering column alone, and lists none as unread.
const VERSION: u32 = 2;

/// A checkpoint serves one copy alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub table: Value,
    pub mapping: Value,
    pub namespace: Value,
}

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    format: String,
    version: u32,
    subject: Subject,
    state: State,
}

pub fn load(path: &Path, subject: &Subject) -> Result<Option<State>> {
    let read = || {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let header = serde_json::from_reader::<_, Header>(BufReader::new(file)).ok();
        match header.filter(|header| header.format == FORMAT).map(|header| header.version) {
            Some(1..=VERSION) => {}
            Some(version) => bail!("it has version {version}, and this unskew reads up to version {VERSION}"),
            None => bail!("it is damaged, or not a checkpoint"),
        }
        let contents: Contents = serde_json::from_slice(&fs::read(path)?).context("it is damaged")?;
        check_subject(&contents.subject, subject)?;
        Ok(Some(contents.state))
    };
    read().map_err(|error: anyhow::Error| {
        let path = path.display();
        anyhow::anyhow!(
            "cannot resume from {path}: {error:#}; remove it to start again, or pass another --checkpoint"
        )
    })
}

fn check_subject(saved: &Subject, asked: &Subject) -> Result<()> {
    let pairs = [
        ("table", &saved.table, &asked.table),
        ("mapping", &saved.mapping, &asked.mapping),
        ("namespace", &saved.namespace, &asked.namespace),
    ];
    match pairs.into_iter().find(|(_, saved, asked)| saved != asked) {
        Some((what, saved, _)) => bail!("it is for another {what}, {saved}"),
        None => Ok(()),
    }
}

pub fn save(path: &Path, subject: &Subject, state: &State) -> Result<()> {
    let mut state = state.clone();
    state.ranges.retain(|range| !range.0.is_empty());
    let contents = Contents { format: FORMAT.into(), version: VERSION, subject: subject.clone(), state };
    let write = || {
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().prefix(".unskew-checkpoint-").tempfile_in(folder)?;
        file.write_all(&serde_json::to_vec(&contents)?)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().with_context(|| format!("cannot write the checkpoint {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_resumes_only_its_own_copy() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("checkpoint");
        let subject = Subject { table: "t".into(), mapping: "m".into(), namespace: "n".into() };
        assert_eq!(load(&path, &subject).unwrap(), None);
        save(&path, &subject, &State::start()).unwrap();
        assert_eq!(load(&path, &subject).unwrap(), Some(State::start()));

        let refusal = |subject: &Subject| load(&path, subject).unwrap_err().to_string();
        assert!(refusal(&Subject { table: "u".into(), ..subject.clone() }).contains("another table"));
        assert!(refusal(&Subject { namespace: "u".into(), ..subject.clone() }).contains("another namespace"));
        let text = fs::read_to_string(&path).unwrap();
        assert!(
            text.contains(r#""subject":{"table":"t","mapping":"m","namespace":"n"},"state":{"#),
            "{text}"
        );
        fs::write(&path, text.replace("\"version\":2", "\"version\":3")).unwrap();
        assert!(refusal(&subject).contains("version 3"));
        fs::write(&path, &text[..text.len() / 2]).unwrap();
        assert!(refusal(&subject).contains("damaged"));
    }

    #[test]
    fn a_checkpoint_of_version_1_resumes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = r#"{"format":"unskew-table-import","version":1,"subject":{"table":"t","mapping":"m","namespace":"n"},
            "state":{"tally":{"rows":7,"bad":1,"expired":0,"static_only":0},
            "ranges":[[{"tokens":[5,5],"clustering":[0,9],"paging":[1]}]]}}"#;
        fs::write(&file, text).unwrap();
        let subject = Subject { table: "t".into(), mapping: "m".into(), namespace: "n".into() };
        let state = load(file.path(), &subject).unwrap().unwrap();
        assert_eq!((state.tally.read(), state.ranges[0].0[0].clustering), (8, Some((0, 9))));
    }
}
