//! The metrics of a CQL proxy. They name no table and no key.

use std::sync::Arc;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use unskew_base::Env;
use unskew_proxy::Relay;
use unskew_proxy::partitions::Measure;
use unskew_proxy::protect::{Protection, Totals};

use super::readings::Readings;
use super::{Requests, encode};

pub(crate) struct ProxyMetrics {
    /// Of the admin address.
    pub requests: Arc<Requests>,
    /// In microseconds since 1970.
    started: i64,
    registry: Registry,
}

impl ProxyMetrics {
    pub fn new(env: &Env) -> Self {
        let mut registry = Registry::with_prefix("unskew");
        Self { requests: Requests::new(env.clone(), &mut registry).into(), started: env.now(), registry }
    }

    pub fn render(
        &self,
        tokens: Registry,
        protection: &Protection,
        relay: &Relay,
        failing_peers: usize,
    ) -> String {
        let mut now = Readings(tokens);
        for (name, help, value) in [
            ("unskew_ready", "1 if this proxy should get connections", relay.is_ready().into()),
            ("unskew_proxy_connections", "The clients' open connections", relay.connections()),
            ("unskew_proxy_waiting_requests", "Requests that wait in the proxy", protection.held()),
            (
                "unskew_proxy_tracked_partitions",
                "Partitions that have figures",
                protection.sketch().tracked(),
            ),
            ("unskew_proxy_blocks", "Partitions that are blocked", protection.blocks().count()),
            ("unskew_proxy_failing_peers", "Other proxies whose last call failed", failing_peers),
        ] {
            now.gauge(name, help, value as f64);
        }
        add_totals(&mut now, protection.totals());
        now.of_process(self.started);
        encode(&self.registry, &now.0)
    }
}

fn add_totals(now: &mut Readings, Totals { figures, unattributed, rescues }: Totals) {
    let kinds = [("read", figures[Measure::Reads]), ("write", figures[Measure::Writes])];
    now.counters("unskew_proxy_requests", "Requests whose partitions are known", "kind", kinds);
    now.counter(
        "unskew_proxy_unattributed_requests",
        "Reads and writes whose partitions are not",
        unattributed,
    );
    let reasons = [("overloaded", figures[Measure::Overloaded]), ("blocked", figures[Measure::Blocked])];
    now.counters("unskew_proxy_refused_requests", "Requests that the proxy refused", "reason", reasons);
    let outcomes = [
        ("answered", rescues.answered),
        ("unsupported", rescues.unsupported),
        ("busy", rescues.busy),
        ("over_budget", rescues.over_budget),
        ("failed", rescues.failed),
    ];
    now.counters(
        "unskew_proxy_rescues",
        "Reads that the database failed for tombstones",
        "outcome",
        outcomes,
    );
    for (name, help, measure) in [
        ("unskew_proxy_shared_reads", "Reads that another's query answered", Measure::Shared),
        (
            "unskew_proxy_failed_requests",
            "Requests that the database answered with an error",
            Measure::Failures,
        ),
        (
            "unskew_proxy_tombstone_warnings",
            "Queries that met too many tombstones",
            Measure::TombstoneWarnings,
        ),
        ("unskew_proxy_rows", "Rows in the answers to reads", Measure::Rows),
        ("unskew_proxy_bytes", "Bytes in the answers to reads and the requests of writes", Measure::Bytes),
    ] {
        now.counter(name, help, figures[measure]);
    }
    let seconds = ConstCounter::new(figures[Measure::Micros] as f64 / 1e6);
    now.0.register("unskew_proxy_database_seconds", "Time spent waiting for the database", seconds);
}
