//! Counts and times the calls, for Prometheus. A label is a name that the operator declared, never a caller's text.

use std::time::Duration;

use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{counter::Counter, family::Family, gauge::ConstGauge, histogram::Histogram},
    registry::{Registry, Unit},
};

use crate::Gate;

const BUCKETS: [f64; 11] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0];

pub(crate) struct Metrics {
    calls: Family<Ending, Counter>,
    durations: Family<Place, Histogram, fn() -> Histogram>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Place {
    project: String,
    server: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Ending {
    project: String,
    server: String,
    tool: String,
    outcome: &'static str,
}

/// The library writes a label as it is given.
fn label(name: &str) -> String {
    name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self { calls: Family::default(), durations: Family::new_with_constructor(|| Histogram::new(BUCKETS)) }
    }

    /// `ran` is how long the call ran, if it did.
    pub(crate) fn count(&self, [project, server, tool]: [&str; 3], outcome: &'static str, ran: Option<Duration>) {
        let ending = Ending { project: label(project), server: label(server), tool: label(tool), outcome };
        self.calls.get_or_create(&ending).inc();
        if let Some(ran) = ran {
            let Ending { project, server, .. } = ending;
            self.durations.get_or_create(&Place { project, server }).observe(ran.as_secs_f64());
        }
    }
}

impl Gate {
    /// In the OpenMetrics text format. Each of `more` is a gauge, with its name and its help.
    pub fn metrics(&self, more: impl IntoIterator<Item = (&'static str, &'static str, usize)>) -> String {
        let mut registry = Registry::default();
        let mut text = String::new();
        registry.register("guichet_calls", "Calls that have ended or were refused", self.metrics.calls.clone());
        let durations = self.metrics.durations.clone();
        registry.register_with_unit("guichet_call_duration", "How long calls ran", Unit::Seconds, durations);
        let gauges = [
            ("guichet_calls_in_flight", "Calls that run or wait", self.calls.len()),
            ("guichet_approvals_waiting", "Requests of this node that have no answer", self.approvals.own().len()),
            ("guichet_sessions", "Sessions that are open", self.conversations().len()),
            ("guichet_breakers_open", "Servers whose breaker is open", self.health.open_breakers()),
        ];
        for (name, help, value) in gauges.into_iter().chain(more) {
            registry.register(name, help, ConstGauge::new(value as u64));
        }
        let _ = encode(&mut text, &registry);
        text
    }
}
