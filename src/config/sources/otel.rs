//! The standard `OTEL_*` variables, by OpenTelemetry's rules: an empty one is unset, an invalid one is
//! reported and ignored, and the form for metrics outranks the generic one.

use config::{Map, Value, ValueKind};
use percent_encoding::percent_decode_str;

use super::shorthand::split_at_commas;
use super::tree::Tree;
use crate::config::diagnostics::{Diagnostics, InvalidValue};
use crate::config::environment::Environment;
use crate::config::key::Key;
use crate::config::notation::{check_header_name, check_header_value, choose};
use crate::config::settings::{METRICS_PATH, Protocol};
use crate::config::url::{Url, split_scheme};

const METRICS_EXPORTER: &str = "OTEL_METRICS_EXPORTER";
const GENERIC_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const METRICS_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT";

/// Turns a variable's text into a setting's.
type Translate = fn(&str) -> Result<Translated, InvalidValue>;

enum Translated {
    Text(String),
    Pairs(Map<String, String>),
}

/// A variable's name after `OTEL_EXPORTER_OTLP_`, and its key in the first exporter.
const EXPORTER_OPTIONS: &[(&str, &str, Translate)] = &[
    // Passed on even if invalid: ignoring it would send its vendor's headers somewhere else.
    ("ENDPOINT", "endpoint", verbatim),
    ("PROTOCOL", "protocol", |text| verbatim(choose(text, &["grpc", "http/protobuf", "http/json"])?)),
    ("HEADERS", "headers", headers),
    ("TIMEOUT", "timeout", timeout),
    ("COMPRESSION", "compression", |text| verbatim(choose(text, &["gzip", "none"])?)),
    ("CERTIFICATE", "tls.ca_file", verbatim),
    ("CLIENT_KEY", "tls.key_file", verbatim),
    ("CLIENT_CERTIFICATE", "tls.cert_file", verbatim),
    ("TEMPORALITY_PREFERENCE", "temporality", temporality),
    ("DEFAULT_HISTOGRAM_AGGREGATION", "histograms", aggregation),
];

const GENERAL_OPTIONS: &[(&str, &str, Translate)] = &[
    ("OTEL_METRIC_EXPORT_INTERVAL", "export.interval", |text| milliseconds(text, 10)),
    ("OTEL_RESOURCE_ATTRIBUTES", "resource", |text| pairs(text).map(Translated::Pairs)),
    ("OTEL_SERVICE_NAME", "resource.service.name", verbatim),
];

pub(super) fn apply(env: &Environment, tree: &mut Tree<'_>) {
    // Only `true` has an effect, so `false` does not undo a file's `enabled: false`.
    if read(env, "OTEL_SDK_DISABLED", boolean, tree.diagnostics) == Some(true) {
        tree.set("enabled", "false", "OTEL_SDK_DISABLED");
    }
    for (name, key, translate) in GENERAL_OPTIONS {
        if let Some(value) = read(env, name, *translate, tree.diagnostics) {
            tree.set(key, value.into_kind(name), name);
        }
    }
    if env
        .get(METRICS_EXPORTER)
        .and_then(|text| text.to_str())
        .is_some_and(|text| text.trim().eq_ignore_ascii_case("none"))
    {
        tree.set("exporters", ValueKind::Array(Vec::new()), METRICS_EXPORTER);
        return;
    }
    for (option, key, translate) in EXPORTER_OPTIONS {
        let Some((name, value)) = read_exporter_option(env, option, *translate, tree.diagnostics) else {
            continue;
        };
        // After `exporters: []`, only an endpoint is reason enough to push.
        if *key == "endpoint" || !tree.is_empty_list("exporters") {
            tree.set(&format!("exporters.0.{key}"), value.into_kind(&name), &name);
        }
    }
}

impl Translated {
    fn into_kind(self, variable: &str) -> ValueKind {
        match self {
            Self::Text(text) => ValueKind::String(text),
            Self::Pairs(pairs) => {
                let origin = variable.to_owned();
                let entries = pairs.into_iter().map(|(name, text)| (name, Value::new(Some(&origin), text)));
                ValueKind::Table(entries.collect())
            }
        }
    }
}

pub fn is_endpoint_variable(origin: &str) -> bool {
    [GENERIC_ENDPOINT, METRICS_ENDPOINT].contains(&origin)
}

/// The URL that an endpoint variable means. Over HTTP the generic one always gains the signal's path, and the
/// other never does. Without a scheme, gRPC is secure unless `INSECURE` says otherwise.
pub fn whole_url(
    variable: &str,
    text: &str,
    protocol: Protocol,
    env: &Environment,
    diagnostics: &Diagnostics,
) -> Result<Url, InvalidValue> {
    let is_grpc = protocol == Protocol::Grpc;
    let (scheme, _) = split_scheme(text);
    if is_grpc && scheme.is_none() {
        let scheme = match read_exporter_option(env, "INSECURE", boolean, diagnostics) {
            Some((_, true)) => "http",
            _ => "https",
        };
        return format!("{scheme}://{text}").parse();
    }
    let url: Url = text.parse()?;
    if is_grpc || variable == METRICS_ENDPOINT { Ok(url) } else { url.join(METRICS_PATH) }
}

/// The name and value of whichever form of the option counts.
fn read_exporter_option<T>(
    env: &Environment,
    option: &str,
    translate: fn(&str) -> Result<T, InvalidValue>,
    diagnostics: &Diagnostics,
) -> Option<(String, T)> {
    for name in [format!("OTEL_EXPORTER_OTLP_METRICS_{option}"), format!("OTEL_EXPORTER_OTLP_{option}")] {
        if let Some(value) = read(env, &name, translate, diagnostics) {
            return Some((name, value));
        }
    }
    None
}

fn read<T>(
    env: &Environment,
    name: &str,
    translate: fn(&str) -> Result<T, InvalidValue>,
    diagnostics: &Diagnostics,
) -> Option<T> {
    let translated = match env.get(name)?.to_str().map(str::trim) {
        Some("") => return None,
        Some(text) => translate(text),
        None => Err(InvalidValue::new("is not UTF-8; set it again as UTF-8")),
    };
    if let Err(problem) = &translated {
        diagnostics.warn(&Key::default(), name, format!("{problem} (Ignored.)"));
    }
    translated.ok()
}

fn verbatim(text: &str) -> Result<Translated, InvalidValue> {
    Ok(Translated::Text(text.to_owned()))
}

fn boolean(text: &str) -> Result<bool, InvalidValue> {
    Ok(choose(text, &["true", "false"])? == "true")
}

fn milliseconds(text: &str, minimum: u32) -> Result<Translated, InvalidValue> {
    match text.parse::<u32>() {
        Ok(count) if count >= minimum => verbatim(&format!("{count}ms")),
        _ => Err(InvalidValue::expected(text, &format!("whole milliseconds, from {minimum}"))),
    }
}

fn timeout(text: &str) -> Result<Translated, InvalidValue> {
    // Zero means no limit.
    if text.parse() == Ok(0_u32) { verbatim("24h") } else { milliseconds(text, 0) }
}

fn temporality(text: &str) -> Result<Translated, InvalidValue> {
    // `lowmemory` is delta for counters and histograms.
    let word = choose(text, &["cumulative", "delta", "lowmemory"])?;
    verbatim(if word == "lowmemory" { "delta" } else { word })
}

fn aggregation(text: &str) -> Result<Translated, InvalidValue> {
    let word = choose(text, &["explicit_bucket_histogram", "base2_exponential_bucket_histogram"])?;
    verbatim(if word.starts_with("explicit") { "explicit" } else { "exponential" })
}

fn headers(text: &str) -> Result<Translated, InvalidValue> {
    let mut headers = Map::new();
    for (name, value) in pairs(text)? {
        let name = name.to_lowercase();
        check_header_name(&name)?;
        check_header_value(value.trim())?;
        headers.insert(name, value);
    }
    Ok(Translated::Pairs(headers))
}

/// `a=1,b=2`, percent-encoded. One bad pair makes the whole invalid, and the last of a name wins.
fn pairs(text: &str) -> Result<Map<String, String>, InvalidValue> {
    let mut pairs = Map::new();
    for (index, pair) in split_at_commas(text).enumerate() {
        match pair.split_once('=').map(|(name, value)| (decode(name), decode(value))) {
            Some((Some(name), Some(value))) if !name.trim().is_empty() => {
                pairs.shift_remove(&name);
                pairs.insert(name, value);
            }
            _ => {
                let remedy = "write name=value, with % as %25 and a comma as %2C";
                return Err(InvalidValue::new(format!("entry {} is malformed; {remedy}", index + 1)));
            }
        }
    }
    Ok(pairs)
}

/// Strict percent-decoding: every `%` must begin an escape.
fn decode(text: &str) -> Option<String> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return None;
    }
    Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned())
}
