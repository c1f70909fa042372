//! `unskew top`: the leading partitions of a proxy, or the hottest keys of a server.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use tonic::Code;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use unskew_base::{Env, StopSignals};
use unskew_client::Client;
use unskew_client::v1::{self, Partition, PartitionOrder};

use crate::output::{self, aligned, escape};
use crate::remote::{Remote, answer};
use crate::{cluster, json};

const REFRESH: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
const TITLE: &str = "unskew top, each second until Ctrl-C";
const HEADING: [&str; 13] = [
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
/// The columns before the figures.
const NAMES: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The order. A server has only the first two [default: reads for a proxy, and both for a server]
    #[arg(long, value_enum)]
    by: Option<Order>,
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

impl Args {
    fn order(&self) -> Order {
        self.by.unwrap_or(Order::Reads)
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
            list.table(args.order(), usize::MAX).into_iter().try_for_each(output::say)?;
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
    let order = match args.order() {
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
    let order = match args.by {
        None => v1::HotKeyOrder::Unspecified,
        Some(Order::Reads) => v1::HotKeyOrder::Reads,
        Some(Order::Writes) => v1::HotKeyOrder::Writes,
        Some(_) => bail!("--by: a server orders its keys only by their reads or their writes"),
    };
    let request = v1::HotKeysRequest { namespace: String::new(), limit, order: order.into() };
    Ok(List::Server(answer(client.cluster().hot_keys(request).await)?))
}

/// A failure leaves the last list on the screen, and says so.
async fn watch(client: &Client, args: &Args, mut list: List) -> Result<()> {
    let env = Env::system();
    let mut status = String::from(TITLE);
    loop {
        let (height, width) = console::Term::stdout().size();
        draw(&list.screen(args.order(), &status, height.into(), width.into()))?;
        env.sleep(REFRESH).await;
        status = match tokio::time::timeout(TIMEOUT, fetch(client, args)).await {
            Ok(Ok(fresh)) => {
                list = fresh;
                TITLE.into()
            }
            Ok(Err(error)) => format!("Out of date: {}", output::describe(&error)),
            Err(_) => format!("Out of date: no answer in {TIMEOUT:?}"),
        };
    }
}

/// As much of `text` as is narrower than `width`.
fn cut(text: &str, width: usize) -> String {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).collect()
}

/// Writes over the screen.
fn draw(lines: &[String]) -> Result<()> {
    const HOME: &str = "\x1b[H";
    const CLEAR_LINE: &str = "\x1b[K";
    const CLEAR_BELOW: &str = "\x1b[J";
    // After a line that ends at the right edge, the clearing would take its last character but for the space.
    let screen: String = lines.iter().flat_map(|line| [line, " ", CLEAR_LINE, "\n"]).collect();
    let mut stdout = std::io::stdout();
    write!(stdout, "{HOME}{screen}{CLEAR_BELOW}")?;
    Ok(stdout.flush()?)
}

impl List {
    /// The table gives way to the notes. Those are left for the terminal to wrap, so that a command is copied whole.
    fn screen(&self, order: Order, status: &str, height: usize, width: usize) -> Vec<String> {
        let mut room = height.saturating_sub(3);
        let mut notes = self.notes();
        notes.retain(|note| {
            let left = room.checked_sub(note.width() / width.max(1) + 1).filter(|left| *left >= height / 4);
            room = left.unwrap_or(room);
            left.is_some()
        });
        let mut lines = vec![cut(status, width)];
        lines.extend(self.table(order, width).iter().take(room).map(|line| cut(line, width)));
        lines.push(String::new());
        lines.extend(notes);
        lines
    }

    fn table(&self, order: Order, width: usize) -> Vec<String> {
        match self {
            Self::Server(list) => aligned(cluster::hot_rows(&list.keys)),
            Self::Proxy(list) => partition_table(&list.partitions, order, width),
        }
    }

    fn notes(&self) -> Vec<String> {
        let Self::Proxy(list) = self else { return Vec::new() };
        let proxies =
            if list.proxies == 1 { "one proxy".into() } else { format!("{} proxies", list.proxies) };
        let mut notes = vec![format!("Counts are of the last minute, on {proxies}.")];
        notes.extend(list.partitions.is_empty().then(|| "No partition has had any.".into()));
        notes.extend(list.is_watching_only.then(|| "Protection is off: the proxy only watches.".into()));
        notes.extend(
            list.failed_peers.iter().map(|peer| format!("Without {}: {}", peer.address, peer.problem)),
        );
        let commands = list.partitions.iter().map(|partition| &partition.advice);
        let commands: BTreeSet<_> = commands.filter(|command| !command.is_empty()).collect();
        notes.extend((!commands.is_empty()).then(|| "For wide partitions or tombstones, run:".into()));
        notes.extend(commands.iter().map(|command| format!("  {command}")));
        notes.iter().map(|note| escape(note).into_owned()).collect()
    }
}

/// The figure that gives the order comes first. Those that do not fit are left out whole, since a part of a number
/// would read as a smaller one.
fn partition_table(partitions: &[Partition], order: Order, width: usize) -> Vec<String> {
    let first = HEADING.iter().position(|name| *name == order.heading()).unwrap_or(NAMES);
    let mut rows = vec![HEADING.map(String::from)];
    rows.extend(partitions.iter().map(|partition| row(partition, width / 3)));
    rows.iter_mut().for_each(|row| row[NAMES..=first].rotate_right(1));
    for last in (NAMES + 1..HEADING.len()).rev() {
        if aligned(rows.clone()).iter().all(|line| line.width() < width) {
            break;
        }
        rows.iter_mut().for_each(|row| row[last].clear());
    }
    aligned(rows)
}

/// A text is in JSON's quotes if its ends would be unclear without.
fn key(partition: &Partition, width: usize) -> String {
    let part = |text: &String| {
        let is_unclear = text.is_empty() || text.trim() != text || text.contains([',', '"']);
        if is_unclear { serde_json::json!(text).to_string() } else { text.clone() }
    };
    let parts: Vec<_> = partition.key.iter().map(part).collect();
    let whole = escape(&parts.join(", ")).into_owned();
    let shown = cut(&whole, width);
    if partition.is_key_cut || shown != whole { shown + "…" } else { whole }
}

fn row(partition: &Partition, key_width: usize) -> [String; HEADING.len()] {
    [
        format!("{}.{}", partition.keyspace, partition.table),
        key(partition, key_width),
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

    fn list(partition: Partition) -> List {
        List::Proxy(v1::PartitionsResponse {
            partitions: vec![partition; 50],
            proxies: 1,
            ..Default::default()
        })
    }

    #[test]
    fn a_narrow_terminal_shows_the_figure_of_the_order_and_no_part_of_a_number() {
        let key = vec!["日本語の長い鍵".into()];
        let list = list(Partition { key, failures: 7, reads_per_second: 123_456.0, ..Default::default() });
        assert_eq!(
            list.screen(Order::Failures, "", 24, 30)[1..3],
            ["TABLE  KEY        FAILED", ".      日本語の…  7"]
        );
    }

    #[test]
    fn a_long_list_leaves_room_for_a_whole_command() {
        let advice = format!("unskew inspect cql://{}", "h".repeat(100));
        let screen =
            list(Partition { advice: advice.clone(), ..Default::default() }).screen(Order::Reads, "", 24, 80);
        assert_eq!((screen.len(), screen[21].trim()), (22, &*advice));
    }

    #[test]
    fn the_columns_of_a_key_stay_apart() {
        let key_of = |texts: &[&str]| {
            key(
                &Partition { key: texts.iter().map(|text| (*text).into()).collect(), ..Default::default() },
                99,
            )
        };
        assert_eq!([key_of(&["a", "b"]), key_of(&["a, b", ""])], ["a, b", r#""a, b", """#]);
    }
}
