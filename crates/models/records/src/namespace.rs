//! A records namespace: its settings, and its one table.

use std::time::Duration;

use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Error, Result, micros};
use unskew_catalog::{Definition, Kind, NamespaceEntry};
use unskew_cluster::Key;
use unskew_store::{Shape, Table};
use wildmatch::WildMatch;

const DEFAULT_OWNERS: u32 = 5;
const DEFAULT_TTL: Duration = Duration::from_secs(600);
const MAX_OWNERS: u32 = 32;
const MAX_TTL: Duration = Duration::from_secs(30 * 86_400);
/// More than the store takes over a change of settings, with all its retries.
const LONGEST_CHANGE: Duration = Duration::from_secs(60);
const MAX_CLASSES: usize = 32;
const MAX_PATTERN_BYTES: usize = 256;

/// How long the records whose key and group match are cached. In a pattern `*` is any text and `?` any character.
#[derive(Clone, PartialEq, Message)]
pub struct TtlClass {
    #[prost(string, tag = "1")]
    pub pattern: String,
    /// Empty matches every group.
    #[prost(string, tag = "2")]
    pub group_pattern: String,
    #[prost(int64, tag = "3")]
    pub ttl: i64,
}

/// Times are in microseconds.
#[derive(Clone, PartialEq, Message)]
pub struct Settings {
    #[prost(uint32, tag = "1")]
    pub owners: u32,
    /// For the records of no class.
    #[prost(int64, tag = "2")]
    pub ttl: i64,
    /// The first that matches counts.
    #[prost(message, repeated, tag = "3")]
    pub ttl_classes: Vec<TtlClass>,
    /// When they were last changed, and the most owners that some node may still have gone by then.
    #[prost(int64, tag = "4")]
    changed: i64,
    #[prost(uint32, tag = "5")]
    owners_before: u32,
}

impl Record for Settings {
    const NAME: &'static str = "records namespace";
}

/// The settings to change.
#[derive(Clone, Debug, Default)]
pub struct SettingsPatch {
    pub owners: Option<u32>,
    pub ttl: Option<i64>,
    pub ttl_classes: Option<Vec<TtlClass>>,
}

impl Settings {
    pub(crate) fn new(patch: &SettingsPatch) -> Result<Self> {
        Self { owners: DEFAULT_OWNERS, ttl: micros(DEFAULT_TTL), ..Self::default() }.with(patch)
    }

    pub(crate) fn changed_to(&self, patch: &SettingsPatch, now: i64) -> Result<Self> {
        let changed = now.max(self.changed + 1);
        let owners_before = self.owners_to_tell(self.may_be_new(now)) as u32;
        Ok(Self { changed, owners_before, ..self.with(patch)? })
    }

    fn with(&self, patch: &SettingsPatch) -> Result<Self> {
        let ttl_classes = patch.ttl_classes.as_ref().unwrap_or(&self.ttl_classes).clone();
        let owners = patch.owners.unwrap_or(self.owners);
        let ttl = patch.ttl.unwrap_or(self.ttl);
        if !(1..=MAX_OWNERS).contains(&owners) {
            return Err(Error::invalid("records.owners", format!("must be from 1 to {MAX_OWNERS}")));
        }
        check_ttl("records.ttl", ttl)?;
        Error::at_most("records.ttlClasses", ttl_classes.len(), MAX_CLASSES, "classes")?;
        for (index, class) in ttl_classes.iter().enumerate() {
            let field = format!("records.ttlClasses[{index}]");
            if class.pattern.is_empty() && class.group_pattern.is_empty() {
                return Err(Error::invalid(field, "needs a pattern or a groupPattern"));
            }
            Error::at_most(
                &field,
                class.pattern.len().max(class.group_pattern.len()),
                MAX_PATTERN_BYTES,
                "bytes",
            )?;
            check_ttl(&format!("{field}.ttl"), class.ttl)?;
        }
        Ok(Self { owners, ttl, ttl_classes, ..*self })
    }

    /// Whether they may have reached the store only a moment ago.
    pub(crate) fn may_be_new(&self, now: i64) -> bool {
        now < self.changed + micros(LONGEST_CHANGE)
    }

    /// The number of owners that a writer must allow for.
    pub(crate) fn owners_to_tell(&self, are_new: bool) -> usize {
        self.owners.max(if are_new { self.owners_before } else { 0 }) as usize
    }
}

fn check_ttl(field: &str, ttl: i64) -> Result<()> {
    if !(0..=micros(MAX_TTL)).contains(&ttl) {
        return Err(Error::invalid(field, "must be from 0, which is no caching, to 30 days"));
    }
    Ok(())
}

#[derive(Debug)]
pub struct Namespace {
    pub name: String,
    pub created: i64,
    pub settings: Settings,
    pub table: Table,
    /// Whether it is the keys of a sets namespace. Those are cached only where the cache can never be behind.
    pub is_of_sets: bool,
    /// It differs between any two states of the namespace, and between two namespaces of one name.
    pub(crate) revision: i64,
    patterns: Vec<[Option<WildMatch>; 2]>,
}

impl Definition for Namespace {
    const KIND: Kind = Kind::Records;

    fn parse(entry: &NamespaceEntry) -> Result<Self> {
        let is_of_sets = entry.kind() == Kind::Sets;
        let settings = if is_of_sets {
            Settings { owners: 1, ..Settings::default() }
        } else {
            entry.check_kind(Kind::Records)?;
            Settings::from_bytes(&entry.body)?
        };
        let compile = |pattern: &String| (!pattern.is_empty()).then(|| WildMatch::new(pattern));
        Ok(Self {
            name: entry.name.clone(),
            created: entry.created,
            table: unskew_catalog::table("records", &entry.name, entry.id, Shape::Registers),
            is_of_sets,
            revision: entry.id ^ settings.changed,
            patterns: settings
                .ttl_classes
                .iter()
                .map(|class| [&class.pattern, &class.group_pattern].map(compile))
                .collect(),
            settings,
        })
    }

    fn tables(&self) -> Vec<Table> {
        vec![self.table.clone()]
    }
}

impl Namespace {
    /// The table that no user can delete, under a name that no namespace can have.
    pub(crate) fn of_coordinator() -> Self {
        Self {
            name: String::new(),
            created: 0,
            settings: Settings::default(),
            table: unskew_catalog::Registers::table(),
            is_of_sets: true,
            revision: 0,
            patterns: Vec::new(),
        }
    }

    pub(crate) fn ttl(&self, key: &Key) -> i64 {
        let name = String::from_utf8_lossy(key.name());
        let fits =
            |pattern: &Option<WildMatch>, text| pattern.as_ref().is_none_or(|pattern| pattern.matches(text));
        let class =
            self.patterns.iter().position(|[names, groups]| fits(names, &*name) && fits(groups, key.group()));
        class.map_or(self.settings.ttl, |class| self.settings.ttl_classes[class].ttl)
    }
}
