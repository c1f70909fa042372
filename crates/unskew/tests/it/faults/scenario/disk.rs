//! The embedded engine's disk fills up under load. The server is stopped, started while it is full, and again with
//! room.

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use super::Plan;
use crate::faults::nemesis::{Fault, Nemesis, pause};
use crate::faults::servers::{Release, Slot};
use crate::support::{SmallDisk, eventually};

pub const PLAN: Plan = Plan { name: "disk", faults: &[Fault::DiskFull], stops_splits: true };
pub const MEBIBYTES: u64 = 256;

pub async fn run(nemesis: &Nemesis<'_>, disk: &SmallDisk, mut rng: Rng) {
    while !nemesis.is_enough() {
        pause(&mut rng, 1_500..3_000).await;
        let room = rng.u64(..32 << 10);
        let lasting = run_out_of_room(&nemesis.servers[0], disk, room, &mut rng);
        nemesis.inject(Fault::DiskFull, format!("but for {room} bytes"), lasting).await;
    }
}

async fn run_out_of_room(slot: &Slot, disk: &SmallDisk, room: u64, rng: &mut Rng) {
    disk.fill(room);
    eventually("the disk to fail", async || slot.readiness().contains("the disk failed").then_some(())).await;
    let event = json!({"series": "probe", "time": "2024-01-01T00:00:00Z"});
    let queued = json!({"namespace": "events", "events": [event], "queued": true});
    let (status, why) = slot.server().post("Events/Write", &queued.to_string());
    assert!(status != 200 && why.contains("No space left on device"), "{status} {why}");
    pause(rng, 500..1_500).await;
    slot.end_with(if rng.bool() { Signal::TERM } else { Signal::KILL }).await;
    slot.start(Release::Present).await;
    pause(rng, 500..1_500).await;
    slot.end_with(Signal::KILL).await;
    disk.make_room();
    slot.start(Release::Present).await;
}
