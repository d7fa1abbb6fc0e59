//! One event, before it is encoded.

use opentelemetry::logs::Severity;
use serde_json::Value;

pub struct Event {
    /// The log record's `event_name`. It is released.
    pub name: &'static str,
    pub severity: Severity,
    /// A sentence for people.
    pub body: String,
    /// A JSON object, whose keys that are not null become the record's attributes.
    pub attributes: Value,
}

impl Event {
    pub fn info(name: &'static str, body: String, attributes: Value) -> Self {
        Self { name, severity: Severity::Info, body, attributes }
    }

    pub fn warning(name: &'static str, body: String, attributes: Value) -> Self {
        Self { name, severity: Severity::Warn, body, attributes }
    }
}
