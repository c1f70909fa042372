//! What `/metrics` shows.
//!
//! `requests` and `store` time calls as they pass. `readings` asks the services for what they count anyway, and `census`
//! the store for the splits and the feeds' backlogs. Every label's value is a name from the code, but for the namespaces
//! in `loads` and `disk`, and the names of `tokens`.

mod census;
mod disk;
mod loads;
mod proxy;
mod readings;
mod requests;
mod store;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use unskew_base::Env;

use self::census::Totals;
pub(crate) use self::census::take_on_demand;
pub(crate) use self::proxy::ProxyMetrics;
pub(crate) use self::requests::{Protocol, Requests};
use self::store::Queries;
pub(crate) use self::tokens::of_tokens;
use crate::call::Caller;
use crate::node::LocalNode;
use crate::on_demand::OnDemand;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// How long a scrape waits for the figures that come from the store.
const PATIENCE: Duration = Duration::from_secs(1);
const DISK_MAX_AGE: Duration = Duration::from_secs(60);

const SECONDS: [f64; 17] = [
    0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 15.0,
];

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Durations<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;
type Counts<const N: usize> = Family<Labels<N>, Counter>;

pub(crate) struct Metrics {
    pub requests: Arc<Requests>,
    pub queries: Arc<Queries>,
    census: OnDemand<Totals>,
    /// In microseconds since 1970.
    started: i64,
    registry: Registry,
}

impl Metrics {
    pub fn new(env: &Env) -> Self {
        let mut registry = Registry::with_prefix("unskew");
        Self {
            requests: Requests::new(env.clone(), &mut registry).into(),
            queries: Queries::new(env.clone(), &mut registry).into(),
            census: OnDemand::default(),
            started: env.now(),
            registry,
        }
    }
}

fn durations<const N: usize>(registry: &mut Registry, name: &str, help: &str) -> Durations<N> {
    let family = Durations::new_with_constructor(|| Histogram::new(SECONDS));
    registry.register(name, help, family.clone());
    family
}

fn counts<const N: usize>(registry: &mut Registry, name: &str, help: &str) -> Counts<N> {
    let family = Counts::default();
    registry.register(name, help, family.clone());
    family
}

pub(crate) async fn render(node: &LocalNode, caller: &Caller) -> String {
    let env = &node.backend.env;
    let (totals, usage) = tokio::join!(
        node.metrics.census.get(env, Duration::ZERO, PATIENCE),
        node.usage.get(env, DISK_MAX_AGE, PATIENCE)
    );
    let mut readings = readings::take(of_tokens(&node.secrets.tokens, caller), node, totals.ok());
    usage.iter().for_each(|usage| disk::register(&mut readings, &usage.shown_to(caller)));
    loads::register(&mut readings, node.backend.store.gate(), |namespace| caller.may_read(namespace));
    encode(&node.metrics.registry, &readings)
}

fn encode(timed: &Registry, readings: &Registry) -> String {
    let mut text = String::new();
    // Writing to a string does not fail.
    let _ = encode_registry(&mut text, timed)
        .and_then(|()| encode_registry(&mut text, readings))
        .and_then(|()| encode_eof(&mut text));
    text
}
