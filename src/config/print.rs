//! The effective settings as a settings file.

use serde_json::{Value, json};

use super::keys::ROOT;
use super::kind::Kind;
use super::rules::{METRICS_PATH, TRACES_PATH};
use super::{Destination, Metrics, Protocol, Settings};

impl Settings {
    /// Every key, in one order and one spelling, with secrets hidden. It can be loaded again.
    pub fn to_canonical_yaml(&self) -> String {
        serde_saphyr::to_string(&self.as_written()).unwrap_or_else(|error| format!("# {error}\n"))
    }

    pub(super) fn as_written(&self) -> Value {
        // Only a path that is not UTF-8 could fail, and no source can name one.
        let Ok(mut value) = serde_json::to_value(self) else { return Value::Null };
        for (index, exporter) in self.exporters.iter().enumerate() {
            write_endpoint(&mut value["exporters"][index], &exporter.destination, METRICS_PATH);
        }
        if let Some(forward) = &self.spans.forward {
            write_endpoint(&mut value["spans"]["forward"], forward, TRACES_PATH);
        }
        // A group is on unless listed, so listing another as on changes nothing.
        let (mut groups, listed) = (self.metrics.groups.clone(), Metrics::default().groups);
        groups.retain(|name, on| !*on || listed.contains_key(name));
        value["metrics"]["groups"] = json!(groups);
        value["admin"]["listen"] = json!(self.admin.listen.as_deref().unwrap_or("off"));
        show(&value, &ROOT)
    }
}

/// As the base URL that people write, where one gives this endpoint.
fn write_endpoint(written: &mut Value, destination: &Destination, signal_path: &str) {
    let url = &destination.endpoint;
    let grpc = destination.protocol == Protocol::Grpc;
    let base = url.path().strip_suffix(signal_path).filter(|_| !grpc);
    written["append_path"] = json!(grpc || base.is_some());
    if let Some(Ok(base)) = base
        .filter(|base| !base.ends_with(signal_path) && !base.ends_with('/'))
        .map(|base| url.with_path(base))
    {
        written["endpoint"] = json!(base);
    }
}

fn show(value: &Value, kind: &Kind) -> Value {
    match (kind, value) {
        (Kind::Scalar(scalar), _) => scalar.show(value),
        (Kind::List(kind), Value::Array(items)) => items.iter().map(|item| show(item, kind)).collect(),
        (Kind::Map(_, scalar), Value::Object(entries)) => {
            entries.iter().map(|(name, entry)| (name.as_str(), scalar.show(entry))).collect()
        }
        (Kind::Section(section), Value::Object(_)) => {
            section.keys().map(|key| (key.name, show(&value[key.name], &key.kind))).collect()
        }
        _ => Value::Null,
    }
}
