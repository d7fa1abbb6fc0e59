//! The standard `OTEL_*` variables, by OpenTelemetry's rules: an empty one is unset, an invalid one is
//! reported and ignored, and the form for metrics outranks the generic one.

use percent_encoding::percent_decode_str;

use super::kind::Scalar;
use super::mistakes::Findings;
use super::tree::{self, Node, Source, Typed};
use super::{Environment, Url, layer, scalar, url};

pub const GENERIC_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
pub const METRICS_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT";

/// Turns a variable's text into a setting's, or says why it cannot.
type Translate = fn(&str) -> Result<Typed, String>;

/// A variable's name after `OTEL_EXPORTER_OTLP_`, and its key in the first exporter.
const EXPORTER_OPTIONS: &[(&str, &str, Translate)] = &[
    // Passed on even if invalid: ignoring it would send its vendor's headers somewhere else.
    ("ENDPOINT", "endpoint", verbatim),
    ("PROTOCOL", "protocol", |text| {
        scalar::choose(text, &["grpc", "http/protobuf", "http/json"]).and_then(verbatim)
    }),
    ("HEADERS", "headers", headers),
    ("TIMEOUT", "timeout", timeout),
    ("COMPRESSION", "compression", |text| scalar::choose(text, &["gzip", "none"]).and_then(verbatim)),
    ("CERTIFICATE", "tls.ca_file", verbatim),
    ("CLIENT_KEY", "tls.key_file", verbatim),
    ("CLIENT_CERTIFICATE", "tls.cert_file", verbatim),
    ("TEMPORALITY_PREFERENCE", "temporality", temporality),
    ("DEFAULT_HISTOGRAM_AGGREGATION", "histograms", aggregation),
];

const GENERAL_OPTIONS: &[(&str, &str, Translate)] = &[
    ("OTEL_METRIC_EXPORT_INTERVAL", "export.interval", |text| milliseconds(text, 10)),
    ("OTEL_RESOURCE_ATTRIBUTES", "resource", |text| pairs(text).map(Typed::Map)),
    ("OTEL_SERVICE_NAME", "resource.service.name", verbatim),
];

pub fn apply(env: &Environment, root: &mut Node, findings: &mut Findings) {
    // Only `true` has an effect, so `false` does not undo a file's `enabled: false`.
    if let Some((true, source)) = read(env, "OTEL_SDK_DISABLED", boolean, findings) {
        layer::set(root, "enabled", Node::text("false", &source), findings);
    }
    for (name, key, translate) in GENERAL_OPTIONS {
        if let Some((typed, source)) = read(env, name, translate, findings) {
            layer::set(root, key, sourced(typed, source), findings);
        }
    }
    for (option, key, translate) in EXPORTER_OPTIONS {
        let Some((typed, source)) = exporter_option(env, option, translate, findings) else { continue };
        // After `exporters: []`, only an endpoint is reason enough to push.
        if *key == "endpoint"
            || !matches!(&root.within("exporters").typed, Typed::List(all) if all.is_empty())
        {
            layer::set(root, &format!("exporters.0.{key}"), sourced(typed, source), findings);
        }
    }
}

/// The URL that an endpoint variable means. Without a scheme, gRPC is secure unless `INSECURE` says not.
pub fn endpoint(text: &str, grpc: bool, env: &Environment, findings: &mut Findings) -> Result<Url, String> {
    if !grpc || url::split_scheme(text).0.is_some() {
        return text.parse();
    }
    let insecure = exporter_option(env, "INSECURE", boolean, findings).is_some_and(|(insecure, _)| insecure);
    format!("{}://{text}", if insecure { "http" } else { "https" }).parse()
}

fn exporter_option<T>(
    env: &Environment,
    option: &str,
    translate: impl Fn(&str) -> Result<T, String>,
    findings: &mut Findings,
) -> Option<(T, Source)> {
    read(env, &format!("OTEL_EXPORTER_OTLP_METRICS_{option}"), &translate, findings)
        .or_else(|| read(env, &format!("OTEL_EXPORTER_OTLP_{option}"), &translate, findings))
}

fn read<T>(
    env: &Environment,
    name: &str,
    translate: impl Fn(&str) -> Result<T, String>,
    findings: &mut Findings,
) -> Option<(T, Source)> {
    let translated = match env.get(name)?.to_str().map(str::trim) {
        Some("") => return None,
        Some(text) => translate(text),
        None => Err("is not UTF-8; set it again as UTF-8".to_owned()),
    };
    let source = Source::Variable(name.into());
    let value =
        translated.map_err(|problem| findings.warn("", &source, &format!("{problem} (Ignored.)"))).ok()?;
    Some((value, source))
}

fn sourced(mut typed: Typed, source: Source) -> Node {
    if let Typed::Map(entries) = &mut typed {
        entries.iter_mut().for_each(|(_, entry)| entry.source = source.clone());
    }
    Node { typed, source }
}

fn verbatim(text: &str) -> Result<Typed, String> {
    Ok(Typed::Text(text.to_owned()))
}

fn boolean(text: &str) -> Result<bool, String> {
    Ok(scalar::choose(text, &["true", "false"])? == "true")
}

fn milliseconds(text: &str, least: u32) -> Result<Typed, String> {
    match text.parse::<u32>() {
        Ok(count) if count >= least => verbatim(&format!("{count}ms")),
        _ => Err(format!("{} is not valid; write whole milliseconds, from {least}", scalar::quote(text))),
    }
}

fn timeout(text: &str) -> Result<Typed, String> {
    // Zero means no limit.
    if text.parse() == Ok(0_u32) { verbatim("24h") } else { milliseconds(text, 0) }
}

fn temporality(text: &str) -> Result<Typed, String> {
    // `lowmemory` is delta for counters and histograms.
    let word = scalar::choose(text, &["cumulative", "delta", "lowmemory"])?;
    verbatim(if word == "lowmemory" { "delta" } else { word })
}

fn aggregation(text: &str) -> Result<Typed, String> {
    let word = scalar::choose(text, &["explicit_bucket_histogram", "base2_exponential_bucket_histogram"])?;
    verbatim(if word.starts_with("explicit") { "explicit" } else { "exponential" })
}

fn headers(text: &str) -> Result<Typed, String> {
    let mut headers = Vec::new();
    for (name, value) in pairs(text)? {
        let name = name.to_lowercase();
        scalar::header_name(&name)?;
        if let Typed::Text(text) = &value.typed {
            Scalar::HeaderValue.read(text)?;
        }
        headers.retain(|(earlier, _)| *earlier != name);
        headers.push((name, value));
    }
    Ok(Typed::Map(headers))
}

/// `a=1,b=2`, percent-encoded. One bad pair spoils the whole, and the last of a name wins.
fn pairs(text: &str) -> Result<Vec<(String, Node)>, String> {
    let mut pairs = Vec::new();
    for (index, pair) in tree::split(text).enumerate() {
        let decoded = pair.split_once('=').and_then(|(name, value)| Some((decode(name)?, decode(value)?)));
        let (name, value) = decoded.filter(|(name, _)| !name.trim().is_empty()).ok_or_else(|| {
            format!("entry {} is malformed; write name=value, with % as %25 and a comma as %2C", index + 1)
        })?;
        pairs.retain(|(earlier, _)| *earlier != name);
        pairs.push((name, Node::text(&value, &Source::Default)));
    }
    Ok(pairs)
}

fn decode(text: &str) -> Option<String> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let decoded = percent_decode_str(text.trim()).decode_utf8().ok()?;
    text.split('%').skip(1).all(is_escape).then(|| decoded.into_owned())
}
