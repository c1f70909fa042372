//! Telling a person what a shorter retention would expire, before it does.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use unskew_base::Env;
use unskew_client::Client;
use unskew_client::time::Timestamp;
use unskew_client::v1::{self, namespace::Kind};

use crate::confirm::Consent;
use crate::remote::answer;
use crate::units::count;
use crate::{output, times};

/// The count stops after this long, and is then a lower bound.
const TIMEOUT: Duration = Duration::from_secs(10);
const SERIES_AT_ONCE: usize = 8;

/// Asks, or says, what is due before the events of `request.name` take the retention in `request`.
pub async fn confirm(client: &Client, request: &v1::UpdateNamespaceRequest, consent: &Consent) -> Result<()> {
    let name = &request.name;
    let Some(v1::update_namespace_request::Kind::Events(new)) = &request.kind else { return Ok(()) };
    let present = answer(client.namespaces().get(v1::GetNamespaceRequest { name: name.clone() }).await)?;
    let Some(Kind::Events(old)) = present.kind else { return Ok(()) };
    let shorter = kept(new).filter(|new| kept(&old).is_none_or(|old| *new < old));
    let (fate, ask): (_, fn(&Consent, &str) -> Result<()>) = match request.expire_now {
        true => ("They are destroyed at once.", Consent::require),
        false => (
            "They are hidden at once, and destroyed in an hour unless the retention is put back.",
            Consent::ask,
        ),
    };
    let Some(seconds) = shorter else {
        let question = format!("Destroy now what a shorter retention has hidden in {name:?}?");
        return if request.expire_now { consent.require(&question) } else { Ok(()) };
    };
    let end = Timestamp { seconds: Env::system().now() / 1_000_000 - seconds, nanos: 0 };
    let before = times::format_field(Some(end));
    if !consent.will_ask() {
        ask(consent, "")?;
        output::note(format_args!("The events of {name:?} from before {before} expire. {fate}"));
        return Ok(());
    }
    let expiring = Expiring::count(client, name, end).await;
    ask(
        consent,
        &format!("This expires {} of {name:?}, from before {before}. {fate} Go on?", expiring.text()),
    )
}

/// The retention in seconds, unless it is endless or not given.
fn kept(settings: &v1::EventsSettings) -> Option<i64> {
    settings.retention.filter(|kept| kept.seconds > 0 || kept.nanos > 0).map(|kept| kept.seconds)
}

#[derive(Default)]
struct Expiring {
    events: u64,
    series: u64,
    is_exact: bool,
}

impl Expiring {
    /// What cannot be counted, such as a blocked series, leaves a lower bound.
    async fn count(client: &Client, namespace: &str, end: Timestamp) -> Self {
        let mut found = Self { is_exact: true, ..Self::default() };
        let outcome = tokio::time::timeout(TIMEOUT, found.add_all(client, namespace, end)).await;
        found.is_exact &= matches!(outcome, Ok(Ok(())));
        found
    }

    async fn add_all(&mut self, client: &Client, namespace: &str, end: Timestamp) -> Result<()> {
        let mut list = v1::ListSeriesRequest { namespace: namespace.into(), ..Default::default() };
        loop {
            let page = answer(client.events().list_series(list.clone()).await)?;
            let counts = stream::iter(page.series).map(|series| count_before(client, namespace, series, end));
            let mut counts = counts.buffer_unordered(SERIES_AT_ONCE);
            while let Some(counted) = counts.next().await {
                let (events, is_exact) = counted.unwrap_or((0, false));
                self.events += events;
                self.series += u64::from(events > 0);
                self.is_exact &= is_exact;
            }
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            list.page_token = page.next_page_token;
        }
    }

    fn text(&self) -> String {
        let bound = if self.is_exact { "" } else { "at least " };
        format!("{bound}{} in {} series", count(self.events, "event"), indicatif::HumanCount(self.series))
    }
}

/// With whether the count is whole.
async fn count_before(
    client: &Client,
    namespace: &str,
    series: String,
    end: Timestamp,
) -> Result<(u64, bool)> {
    let request =
        v1::AggregateRequest { namespace: namespace.into(), series, end: Some(end), ..Default::default() };
    let found = answer(client.events().aggregate(request).await)?;
    Ok((found.count, found.next_page_token.is_empty()))
}
