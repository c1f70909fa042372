//! `unskew top`: the leading partitions of a proxy, or the hottest keys of a server.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use tonic::Code;
use unicode_width::UnicodeWidthChar;
use unskew_base::{Env, StopSignals};
use unskew_client::Client;
use unskew_client::v1::{self, Partition, PartitionOrder};

use crate::output::{self, aligned, escape};
use crate::remote::{Remote, answer};
use crate::{cluster, json};

const REFRESH: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// So that a long key leaves room for the figures.
const KEY_CHARACTERS: usize = 48;

#[derive(clap::Args)]
pub struct Args {
    /// The order of a proxy's partitions. A server has only the first
    #[arg(long, value_enum, default_value = "reads")]
    by: Order,
    /// How many, up to 1,000
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Print the list once, as where the output is no terminal
    #[arg(long)]
    once: bool,
    /// Print the answer once, as the JSON API does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Order {
    Reads,
    Writes,
    Bytes,
    Rows,
    Time,
    Tombstones,
    Failures,
}

impl Order {
    fn heading(self) -> &'static str {
        ["READS/S", "WRITES", "BYTES", "ROWS", "TIME", "TOMBSTONES", "FAILED"][self as usize]
    }
}

enum List {
    Proxy(v1::PartitionsResponse),
    Server(v1::HotKeysResponse),
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.remote.connect().await?;
    match fetch(&client, &args).await? {
        List::Proxy(list) if args.json => json::print("PartitionsResponse", &list),
        List::Server(list) if args.json => json::print("HotKeysResponse", &list),
        list if args.once || !std::io::stdout().is_terminal() => {
            list.table(args.by, usize::MAX).into_iter().try_for_each(output::say)?;
            list.notes().into_iter().for_each(output::note);
            Ok(())
        }
        list => {
            let mut signals = StopSignals::listen()?;
            tokio::select! {
                _ = signals.next() => Ok(()),
                ended = watch(&client, &args, list) => ended,
            }
        }
    }
}

async fn fetch(client: &Client, args: &Args) -> Result<List> {
    let order = match args.by {
        Order::Reads => PartitionOrder::Reads,
        Order::Writes => PartitionOrder::Writes,
        Order::Bytes => PartitionOrder::Bytes,
        Order::Rows => PartitionOrder::Rows,
        Order::Time => PartitionOrder::Time,
        Order::Tombstones => PartitionOrder::Tombstones,
        Order::Failures => PartitionOrder::Failures,
    };
    let limit = args.limit;
    match answer(client.proxy().partitions(v1::PartitionsRequest { order: order.into(), limit }).await) {
        Err(error) if error.code() == Code::Unimplemented => {}
        list => return Ok(List::Proxy(list?)),
    }
    if args.by != Order::Reads {
        bail!("--by: a server orders its keys only by their reads");
    }
    let request = v1::HotKeysRequest { namespace: String::new(), limit };
    Ok(List::Server(answer(client.cluster().hot_keys(request).await)?))
}

/// A failure leaves the last list on the screen, and says so.
async fn watch(client: &Client, args: &Args, mut list: List) -> Result<()> {
    let env = Env::system();
    let mut status = String::new();
    loop {
        let (height, width) = console::Term::stdout().size();
        let cut = |line: &String| wrap(line, width.into()).swap_remove(0);
        let mut lines = vec![cut(&status)];
        lines.extend(list.table(args.by, KEY_CHARACTERS).iter().map(cut));
        lines.push(String::new());
        lines.extend(list.notes().iter().flat_map(|note| wrap(note, width.into())));
        lines.truncate(usize::from(height).saturating_sub(1));
        draw(&lines)?;
        env.sleep(REFRESH).await;
        status = match tokio::time::timeout(TIMEOUT, fetch(client, args)).await {
            Ok(Ok(fresh)) => {
                list = fresh;
                String::new()
            }
            Ok(Err(error)) => format!("Out of date: {}", output::describe(&error)),
            Err(_) => format!("Out of date: no answer in {TIMEOUT:?}"),
        };
    }
}

/// At least one line, and each narrower than `width`.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut used = 0;
    for character in text.chars() {
        let columns = character.width().unwrap_or(0);
        if used + columns >= width {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        used += columns;
        line.push(character);
    }
    lines.push(line);
    lines
}

/// Writes over the screen.
fn draw(lines: &[String]) -> Result<()> {
    const HOME: &str = "\x1b[H";
    const CLEAR_LINE: &str = "\x1b[K";
    const CLEAR_BELOW: &str = "\x1b[J";
    let screen: String = lines.iter().flat_map(|line| [line, CLEAR_LINE, "\n"]).collect();
    let mut stdout = std::io::stdout();
    write!(stdout, "{HOME}{screen}{CLEAR_BELOW}")?;
    Ok(stdout.flush()?)
}

impl List {
    /// The figure that gives the order comes first, so that a narrow terminal shows it.
    fn table(&self, order: Order, key_characters: usize) -> Vec<String> {
        let heading = [
            "TABLE",
            "KEY",
            "READS/S",
            "WRITES/S",
            "READS",
            "SHARED",
            "WRITES",
            "ROWS",
            "BYTES",
            "TIME",
            "TOMBSTONES",
            "FAILED",
            "REFUSED",
        ];
        match self {
            Self::Server(list) => aligned(cluster::hot_rows(&list.keys)),
            Self::Proxy(list) => {
                let rows = list.partitions.iter().map(|partition| row(partition, key_characters));
                let first = heading.iter().position(|name| *name == order.heading()).unwrap_or(2);
                aligned([heading.map(String::from)].into_iter().chain(rows).map(|mut row| {
                    row[2..=first].rotate_right(1);
                    row
                }))
            }
        }
    }

    fn notes(&self) -> Vec<String> {
        let Self::Proxy(list) = self else { return Vec::new() };
        let proxies =
            if list.proxies == 1 { "one proxy".into() } else { format!("{} proxies", list.proxies) };
        let mut notes = vec![format!("Counts are of the last minute, on {proxies}.")];
        notes.extend(list.is_watching_only.then(|| "Protection is off: the proxy only watches.".into()));
        notes.extend(
            list.failed_peers.iter().map(|peer| format!("Without {}: {}", peer.address, peer.problem)),
        );
        for partition in list.partitions.iter().filter(|partition| !partition.advice.is_empty()) {
            let note = format!("For wide partitions or tombstones: {}", partition.advice);
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes.iter().map(|note| escape(note).into_owned()).collect()
    }
}

fn row(partition: &Partition, key_characters: usize) -> [String; 13] {
    let mut key = partition.key.join(", ");
    if let Some((at, _)) = key.char_indices().nth(key_characters) {
        key.replace_range(at.., "…");
    }
    [
        format!("{}.{}", partition.keyspace, partition.table),
        key,
        format!("{:.1}", partition.reads_per_second),
        format!("{:.1}", partition.writes_per_second),
        partition.reads.to_string(),
        partition.shared_reads.to_string(),
        partition.writes.to_string(),
        partition.rows.to_string(),
        bytesize::ByteSize(partition.bytes).to_string(),
        format!("{:.2}s", partition.seconds),
        partition.tombstone_warnings.to_string(),
        partition.failures.to_string(),
        partition.overloaded_reads.saturating_add(partition.blocked_requests).to_string(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_terminal_shows_the_figure_of_the_order_and_no_line_too_wide() {
        let partitions = vec![Partition { key: vec!["日本語".into()], failures: 7, ..Default::default() }];
        let table = List::Proxy(v1::PartitionsResponse { partitions, ..Default::default() })
            .table(Order::Failures, 2);
        let shown: Vec<_> = table.iter().map(|line| wrap(line, 21).swap_remove(0)).collect();
        assert_eq!(shown, ["TABLE  KEY    FAILED", ".      日本…  7     "]);
    }
}
