//! What is at the gate and what it refused, by class and namespace, so that an operator can name a hog.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use unskew_base::gate::{Gate, Load};

type Labels = [(&'static str, String); 2];
type Figure = fn(&Load) -> usize;

const GAUGES: [(&str, &str, Figure); 4] = [
    ("unskew_gate_requests", "Requests that were admitted and have not ended", |load| load.requests),
    ("unskew_gate_running", "The cost of the queries at the store", |load| load.running),
    ("unskew_gate_waiting", "Queries that wait for the store", |load| load.waiting),
    ("unskew_gate_bytes", "The memory of requests and answers", |load| load.bytes),
];

/// Namespaces that may not be shown are added up under the empty name.
pub(super) fn register(registry: &mut Registry, gate: &Gate, may_show: impl Fn(&str) -> bool) {
    let labelled = gate.loads().into_iter().map(|((class, namespace), load)| {
        // The encoder escapes nothing.
        let is_plain = namespace.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
        let namespace = if is_plain && may_show(&namespace) { &*namespace } else { "" };
        ([("class", class.name().into()), ("namespace", namespace.into())], load)
    });
    let loads: Vec<(Labels, Load)> = labelled.filter(|(_, load)| *load != Load::default()).collect();
    for (name, help, figure) in GAUGES {
        let family = Family::<Labels, Gauge<u64, AtomicU64>>::default();
        loads.iter().for_each(|(labels, load)| _ = family.get_or_create(labels).inc_by(figure(load) as u64));
        registry.register(name, help, family);
    }
    let refused = Family::<Labels, Counter>::default();
    for (labels, load) in loads.iter().filter(|(_, load)| load.refused > 0) {
        refused.get_or_create(labels).inc_by(load.refused);
    }
    registry.register("unskew_gate_refused", "Requests that were refused for the load", refused);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use unskew_base::gate::{Class, Flow};

    use super::*;

    #[test]
    fn a_hog_is_named_to_whoever_may_read_its_namespace() {
        let gate = Arc::<Gate>::default();
        let admit =
            |namespace| gate.admit(Flow { class: Class::Write, namespace, key: 0 }, 1 << 20, None).ok();
        let _hidden = ["secret", "other"].map(admit);
        let hog: Vec<_> = std::iter::from_fn(|| admit("hog")).collect();
        let mut registry = Registry::default();
        register(&mut registry, &gate, |namespace| namespace == "hog");
        let text = super::super::encode(&registry, &Registry::default());
        for line in [
            &format!(r#"unskew_gate_requests{{class="write",namespace="hog"}} {}"#, hog.len()),
            r#"unskew_gate_refused_total{class="write",namespace="hog"} 1"#,
            r#"unskew_gate_requests{class="write",namespace=""} 2"#,
        ] {
            assert!(text.lines().any(|shown| shown == line) && !text.contains("secret"), "{line} in {text}");
        }
    }
}
