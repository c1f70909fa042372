//! An events namespace: its settings, its tables, and its place in the catalogue.

mod body;
mod namespaces;
mod settings;
mod snapshot;

pub(crate) use body::{Body, TableClosure, TableGroup};
pub(crate) use namespaces::Namespaces;
pub(crate) use settings::DAY;
pub use settings::{Settings, SettingsPatch, SplitMode, Strategy, TunerMode};
pub use snapshot::Namespace;
pub(crate) use snapshot::retention_changed;
