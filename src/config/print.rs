//! The effective settings as a settings file.

use serde_json::{Map, Value, json};

use super::settings::{Destination, METRICS_PATH, Protocol, Settings, TRACES_PATH};

impl Settings {
    /// Every key, in one order and one spelling, with secrets hidden. It can be loaded again.
    pub fn to_canonical_yaml(&self) -> String {
        serde_saphyr::to_string(&self.as_written()).unwrap_or_else(|error| format!("# {error}\n"))
    }

    pub(super) fn as_written(&self) -> Value {
        // Only a path that is not UTF-8 could fail, and no source can name one.
        let Ok(mut written) = serde_json::to_value(self) else { return Value::Null };
        for (index, exporter) in self.exporters.iter().enumerate() {
            if let Value::Object(keys) = &mut written["exporters"][index] {
                write_base_url(keys, &exporter.destination, METRICS_PATH);
                // The printed order is released, and has these two among the destination's keys.
                move_after(keys, "protocol", "temporality");
                move_after(keys, "temporality", "histograms");
            }
        }
        if let (Some(forward), Value::Object(keys)) = (&self.spans.forward, &mut written["spans"]["forward"])
        {
            write_base_url(keys, forward, TRACES_PATH);
        }
        if self.admin.listen.is_none() {
            // `null` would restore the default address.
            written["admin"]["listen"] = json!("off");
        }
        escape_variables(&mut written);
        written
    }
}

/// Writes the `endpoint` and `append_path` that load as this destination's whole URL.
fn write_base_url(keys: &mut Map<String, Value>, destination: &Destination, signal_path: &str) {
    let url = &destination.endpoint;
    let is_grpc = destination.protocol == Protocol::Grpc;
    let base_path = url.path().strip_suffix(signal_path);
    keys.insert("append_path".to_owned(), json!(is_grpc || base_path.is_some()));
    move_after(keys, "timeout", "append_path");
    if let Some(path) = base_path
        && !is_grpc
        && !path.ends_with(signal_path)
        && !path.ends_with('/')
        && let Ok(base_url) = url.with_path(path)
    {
        keys.insert("endpoint".to_owned(), json!(format!("{base_url:#}")));
    }
}

fn move_after(keys: &mut Map<String, Value>, previous: &str, name: &str) {
    let Some(value) = keys.shift_remove(name) else { return };
    let index = keys.keys().position(|key| key == previous).map_or(keys.len(), |index| index + 1);
    keys.shift_insert(index, name.to_owned(), value);
}

/// A literal `${` must not be read as a variable when the file is loaded.
fn escape_variables(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace("${", "$${"),
        Value::Array(items) => {
            for item in items {
                escape_variables(item);
            }
        }
        Value::Object(entries) => {
            for entry in entries.values_mut() {
                escape_variables(entry);
            }
        }
        _ => {}
    }
}
