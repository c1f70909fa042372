//! What the import of a table prints at its end.

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use unskew_transfer::files::export::{self, Binary, ExportEntry, Time};
use unskew_transfer::migrate::{Comparison, Event, Outcome, Tally};

use crate::import::preview::Preview;
use crate::units::count;
use crate::{output, times};

pub fn preview(events: &[Event]) -> Result<()> {
    let mut preview = Preview::default();
    for Event { key, content } in events {
        preview.show(&ExportEntry::Event(export::Event {
            series: key.series.as_str().into(),
            time: Time(key.time),
            id: key.id.as_str().into(),
            items: content.items.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            payload: Binary(content.payload.as_slice().into()),
        }))?;
    }
    preview.finish();
    Ok(())
}

pub fn imported(Outcome { tally, earlier, unread }: &Outcome, namespace: &str, took: Duration) -> Result<()> {
    let rows = count(tally.rows - earlier, "row");
    let seconds = took.as_secs_f64();
    let rate = HumanCount(((tally.rows - earlier) as f64 / seconds) as u64);
    let resumed = if *earlier > 0 {
        format!(", after {} in earlier runs", HumanCount(*earlier))
    } else {
        String::new()
    };
    output::say(format_args!(
        "Imported {rows} into {namespace} in {seconds:.1} s ({rate} a second){resumed}."
    ))?;
    skipped(tally)?;
    refuse_unread(unread)
}

pub fn compared(comparison: &Comparison) -> Result<()> {
    let Comparison { tally, events, missing, different, extra, unread, .. } = comparison;
    output::say(format_args!("Compared {} with {}.", count(tally.rows, "row"), count(*events, "event")))?;
    changes(comparison).try_for_each(output::say)?;
    skipped(tally)?;
    let kinds = [("missing", missing), ("different", different), ("extra", extra)];
    for (kind, example) in
        kinds.iter().flat_map(|(kind, found)| found.examples.iter().map(move |one| (kind, one)))
    {
        let event =
            format!("series {}, time {}, id {}", example.series, times::format(example.time), example.id);
        let separator = if example.detail.is_empty() { "" } else { ": " };
        output::say(output::escape(&format!("{kind}: {event}{separator}{}", example.detail)))?;
    }
    if kinds.iter().all(|(_, found)| found.count == 0) {
        return refuse_unread(unread).and_then(|()| output::say("No differences."));
    }
    let counts = kinds.map(|(kind, found)| format!("{} {kind}", HumanCount(found.count))).join(", ");
    output::say(format_args!("{counts}."))?;
    refuse_unread(unread)?;
    bail!("the namespace differs from the table")
}

/// With the missing and the extra, these account for any gap between the two counts.
fn changes(comparison: &Comparison) -> impl Iterator<Item = String> {
    let kinds = [
        (comparison.vanished, "event", "deleted or expired during the comparison"),
        (comparison.newer_rows(), "row", "written after the events were counted"),
    ];
    let present = kinds.into_iter().filter(|kind| kind.0 > 0 && comparison.unread.is_empty());
    present.map(|(number, noun, why)| format!("That includes {} {why}.", count(number, noun)))
}

fn skipped(tally: &Tally) -> Result<()> {
    let kinds = [
        (tally.bad, "bad row", ""),
        (tally.duplicates, "row", " with the series, time and id of another"),
        (tally.deleted, "row", " whose event had been deleted"),
        (tally.expired, "row", " older than the namespace's retention"),
        (tally.static_only, "partition", " with static columns and no row"),
    ];
    let mut present = kinds.into_iter().filter(|kind| kind.0 > 0);
    present.try_for_each(|(number, noun, why)| {
        output::say(format_args!("Skipped {}{why}.", count(number, noun)))
    })
}

fn refuse_unread(partitions: &[String]) -> Result<()> {
    if partitions.is_empty() {
        return Ok(());
    }
    for partition in partitions {
        output::say(output::escape(&format!("unread: the rest of {partition}")))?;
    }
    bail!(
        "the database failed the reads of {}; if tombstones are the cause, compact the table or raise \
         tombstone_failure_threshold, and run this again",
        count(partitions.len() as u64, "partition")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_between_the_counts_is_explained() {
        let explained = |rows, events, vanished| {
            let tally = Tally { rows, ..Tally::default() };
            changes(&Comparison { tally, events, vanished, ..Comparison::default() }).collect::<Vec<_>>()
        };
        assert!(explained(7, 7, 0).is_empty());
        assert!(matches!(&explained(70_012, 70_021, 9)[..], [line] if line.contains("9 events deleted")));
        assert!(explained(70_015, 70_021, 9)[1].contains("3 rows written"));
    }
}
