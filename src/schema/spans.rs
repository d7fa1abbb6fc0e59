//! How a schema describes a server's request spans.

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanRules {
    /// One span a request, with its figures in attributes.
    Attributes(AttributeRules),
    /// A tree of spans a request, with an event for each response.
    Events(EventRules),
}

/// Every field but `span` is an attribute's key. Times are in seconds.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttributeRules {
    pub span: String,
    pub duration: String,
    pub ttft: Option<String>,
    pub decode_time: Option<String>,
    pub input_tokens: Option<String>,
    pub output_tokens: Option<String>,
    pub model: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventRules {
    /// The name of the span that starts when the request arrives.
    pub span: String,
    /// The attribute, on a child of that span, that names the model.
    pub model: String,
    /// Events that mark a response. The name that occurs most often in a request is used.
    pub responses: Vec<String>,
}
