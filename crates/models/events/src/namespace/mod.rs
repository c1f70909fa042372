//! An events namespace: its settings, its tables, and how it ends.

mod namespaces;
mod record;
mod removal;
mod retention;
mod settings;

pub(crate) use namespaces::Namespaces;
pub use record::Namespace;
pub(crate) use record::{Body, TableGroup};
pub(crate) use removal::{delete, tend_forever};
pub(crate) use settings::{DAY, seconds};
pub use settings::{Settings, SettingsPatch, SplitMode, Strategy, TunerMode};
