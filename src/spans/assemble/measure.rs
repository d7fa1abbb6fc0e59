//! Reads a request's figures from one span.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;

use crate::model::RequestRecord;
use crate::model::drops::DropReason;
use crate::model::time::seconds;
use crate::schema::spans::{AttributeRules, EventRules};

const MAX_MODEL_BYTES: usize = 256;

pub fn by_attributes(server: &str, rules: &AttributeRules, span: &Span) -> Result<RequestRecord, DropReason> {
    let optional = |key: &Option<String>| number(span, key.as_deref()?);
    let tokens = |key| optional(key).map(|count| count as u64);
    let duration = number(span, &rules.duration).ok_or(DropReason::SpanInvalid)?;
    let ttft = optional(&rules.ttft);
    let output_tokens = tokens(&rules.output_tokens);
    let decode_time =
        optional(&rules.decode_time).or_else(|| Some(duration - ttft?).filter(|time| *time >= 0.0));
    Ok(RequestRecord {
        server: server.to_owned(),
        model: rules.model.as_deref().and_then(|key| model(span, key)),
        start: span.start_time_unix_nano,
        duration,
        ttft,
        tpot: decode_time.zip(output_tokens).and_then(|(time, tokens)| per_token(time, tokens)),
        input_tokens: tokens(&rules.input_tokens),
        output_tokens,
        ..RequestRecord::default()
    })
}

/// The span's end is not used: it can come long after the last response.
pub fn by_events(server: &str, rules: &EventRules, span: &Span) -> Result<RequestRecord, DropReason> {
    let start = span.start_time_unix_nano;
    if start == 0 {
        return Err(DropReason::SpanInvalid);
    }
    if span.dropped_events_count > 0 {
        return Err(DropReason::SpanTruncated);
    }
    // Some events carry a time since boot, which falls long before the start.
    let offsets = |name| {
        let named = span.events.iter().filter(move |event| event.name == name);
        named.filter_map(|event| event.time_unix_nano.checked_sub(start))
    };
    // Reversed, so that a tie goes to the name listed first.
    let names = rules.responses.iter().rev().map(String::as_str);
    let name = names.max_by_key(|name| offsets(*name).count()).unwrap_or_default();
    let (first, last) = offsets(name).min().zip(offsets(name).max()).ok_or(DropReason::SpanNoResponse)?;
    let responses = offsets(name).count() as u64;
    Ok(RequestRecord {
        server: server.to_owned(),
        start,
        duration: seconds(last),
        ttft: Some(seconds(first)),
        tpot: per_token(seconds(last - first), responses),
        output_tokens: Some(responses),
        ..RequestRecord::default()
    })
}

pub fn model(span: &Span, key: &str) -> Option<String> {
    match attribute(span, key)? {
        Value::StringValue(name) if (1..=MAX_MODEL_BYTES).contains(&name.len()) => Some(name.clone()),
        _ => None,
    }
}

fn per_token(decode_time: f64, tokens: u64) -> Option<f64> {
    (tokens > 1).then(|| decode_time / (tokens - 1) as f64)
}

/// Finite and not negative.
fn number(span: &Span, key: &str) -> Option<f64> {
    let number = match attribute(span, key)? {
        Value::DoubleValue(number) => *number,
        Value::IntValue(number) => *number as f64,
        Value::StringValue(text) => text.parse().ok()?,
        _ => return None,
    };
    (number.is_finite() && number >= 0.0).then_some(number)
}

fn attribute<'a>(span: &'a Span, key: &str) -> Option<&'a Value> {
    span.attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()
}
