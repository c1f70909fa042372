//! Carries wide-partition detections and record invalidations over Kafka, as JSON that other systems can read and
//! write. It knows nothing of what a message causes.
//!
//! The API is the same in every build, so callers need no `cfg`. Without the feature `broker` there is no
//! librdkafka, and [`Bus::start`] says so.

#[cfg(not(feature = "broker"))]
mod absent;
#[cfg(feature = "broker")]
mod broker;
mod bus;
mod config;
#[cfg(any(feature = "broker", test))]
mod json;
mod message;

#[cfg(feature = "broker")]
pub use broker::foreign::{RawConsumer, RawProducer};
pub use bus::{Bus, Counts};
pub use config::Config;
pub use message::{Detection, Invalidation, Message};
