//! Home timelines that one celebrity, or one account that follows everyone, cannot slow.
//!
//! [`Feeds`] is the whole interface. The follow graph is a sets namespace (`graph`) and the posts are an events
//! namespace (`posts`). A timeline holds only references to them, which `draft` checks as it reads. `timeline`
//! serves a page from a `cursor`, `refresh` finds what has arrived since an earlier one, and `rebuild` makes a timeline
//! that has run short again from its `sources`.
//!
//! Every change is first recorded in this node's `journal`, so that another can finish it. `jobs` takes them in
//! turn, `fan_out` decides who gets a post, `window` writes the references and `trim` removes the oldest. `lossy`
//! thins the timelines of those who follow too many, and `merge` reads the authors that too many follow. `keeper`
//! renews and adopts journals, and `status` adds them up. `lifecycle` creates and deletes a feed's parts, and `stored`
//! describes every stored key.

mod fan_out;
mod follows;
mod jobs;
mod failover;
mod registry;
pub mod limits;
mod lossy;
mod namespace;
mod feed;
mod posts;
mod rebuild;
pub mod relocation;
mod service;
mod stored;
#[cfg(test)]
mod tests;
mod read;
mod trim;
mod timelines;

pub use follows::{AccountPage, Counts, Follow, Side};
pub use namespace::{Namespace, Settings, SettingsPatch};
pub use feed::Config;
pub use posts::{PageRequest, Post, PostKey, PostPage};
pub use service::Feeds;
pub use jobs::status::{Status, TimelineCounts};
