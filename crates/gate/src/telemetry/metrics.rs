//! Counts and times the calls, for Prometheus. A label is a name that the operator declared, never a caller's text.

use std::time::Duration;

use guichet_core::{names::ProjectName, spec::ToolSpec};
use prometheus_client::{
    encoding::{EncodeLabelSet, text},
    metrics::{counter::Counter, family::Family, gauge::ConstGauge, histogram::Histogram},
    registry::{Registry, Unit},
};

const DURATION_BUCKETS_SECONDS: [f64; 11] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0];

pub(crate) struct Metrics {
    calls: Family<CallLabels, Counter>,
    durations: Family<DurationLabels, Histogram, fn() -> Histogram>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    project: String,
    server: String,
    tool: String,
    outcome: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct DurationLabels {
    project: String,
    server: String,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let durations: Family<_, _, fn() -> Histogram> =
            Family::new_with_constructor(|| Histogram::new(DURATION_BUCKETS_SECONDS));
        Self { calls: Family::default(), durations }
    }

    /// A call to an unknown tool has no `spec`, and one that was refused has no `run_time`.
    pub(crate) fn count_call(
        &self,
        project: &ProjectName,
        spec: Option<&ToolSpec>,
        outcome: &'static str,
        run_time: Option<Duration>,
    ) {
        let labels = CallLabels {
            project: escape_label(project.as_str()),
            server: spec.map(|spec| escape_label(&spec.server)).unwrap_or_default(),
            tool: spec.map(|spec| escape_label(&spec.name)).unwrap_or_default(),
            outcome,
        };
        self.calls.get_or_create(&labels).inc();
        if let Some(run_time) = run_time {
            let CallLabels { project, server, .. } = labels;
            self.durations.get_or_create(&DurationLabels { project, server }).observe(run_time.as_secs_f64());
        }
    }

    /// Writes the metrics in the OpenMetrics text format. Each of `gauges` has a name, a help text and a value.
    pub(crate) fn encode(&self, gauges: impl Iterator<Item = (&'static str, &'static str, usize)>) -> String {
        let mut registry = Registry::default();
        registry.register("guichet_calls", "Calls that have ended or were refused", self.calls.clone());
        let durations = self.durations.clone();
        registry.register_with_unit("guichet_call_duration", "How long calls ran", Unit::Seconds, durations);
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value as u64));
        }
        let mut encoded = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut encoded, &registry);
        encoded
    }
}

/// The library writes a label as it is given.
fn escape_label(name: &str) -> String {
    if !name.contains(['\\', '"', '\n']) {
        return name.to_owned();
    }
    name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_its_quotes_or_its_line() {
        assert_eq!(escape_label("a\\\"}\nb"), r#"a\\\"}\nb"#);
    }
}
