//! What messages from Kafka cause, and the detections that go to it.

use std::sync::Arc;

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::mpsc::{self, Receiver};
use unskew_base::{Env, Result, Tasks};
use unskew_events::Events;
use unskew_kafka::{Bus, Config, Detection, Invalidation, Message};
use unskew_records::Records;

use crate::routing::Peers;

/// The two kinds wait apart, since a detection needs the store and an invalidation must not wait for it.
pub(crate) struct Inbox {
    invalidations: Receiver<Invalidation>,
    detections: Receiver<Detection>,
}

pub(crate) fn start(config: Config, env: &Env) -> Result<(Bus, Inbox)> {
    let (invalidate, invalidations) = mpsc::channel(4_096);
    let (detect, detections) = mpsc::channel(1_024);
    let receive = move |message| match message {
        // Waiting here leaves the rest in Kafka.
        Message::Invalidation(invalidation) => drop(invalidate.blocking_send(invalidation)),
        // One that is lost is made again by the next wide read.
        Message::Detection(detection) => drop(detect.try_send(detection)),
    };
    Ok((Bus::start(config, env.clone(), receive)?, Inbox { invalidations, detections }))
}

impl Inbox {
    pub fn deliver(self, events: &Arc<Events>, records: &Arc<Records>, peers: &Arc<Peers>, tasks: &Tasks) {
        tasks.spawn("invalidations from Kafka", invalidate_forever(self.invalidations, records.clone()));
        tasks.spawn("detections from Kafka", report_forever(self.detections, events.clone()));
        tasks.spawn("detections to Kafka", publish_forever(events.clone(), peers.clone()));
    }
}

async fn invalidate_forever(mut invalidations: Receiver<Invalidation>, records: Arc<Records>) {
    while let Some(Invalidation { namespace, group, key }) = invalidations.recv().await {
        let keys = unskew_records::key(&namespace, &group, &key).into_iter().collect();
        records.invalidate(&unskew_records::Invalidation { keys, everything: false });
    }
}

async fn report_forever(mut detections: Receiver<Detection>, events: Arc<Events>) {
    while let Some(Detection { namespace, series, time, .. }) = detections.recv().await {
        if let Err(error) = events.report_wide(&namespace, &series, time).await {
            tracing::debug!(?namespace, %error, "passed over a detection from Kafka");
        }
    }
}

async fn publish_forever(events: Arc<Events>, peers: Arc<Peers>) {
    let mut found = events.detections();
    while let Some(bus) = &peers.bus {
        match found.recv().await {
            Ok(unskew_events::Detection { namespace, series, time, reason }) => {
                bus.publish(&Message::Detection(Detection {
                    namespace,
                    series,
                    time,
                    reason: Some(reason.into()),
                }));
            }
            Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return,
        }
    }
}
