//! One value, from the ways people type it to one form, and back to text.

use std::time::Duration;

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::Url;
use super::kind::Scalar;
use super::url::split_address;

// Far above any use, and low enough that sums with them cannot overflow.
pub const MAX_COUNT: u32 = 1_000_000_000;
const MAX_SIZE: u64 = 1 << 40;
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

pub const ON: &[&str] = &["true", "yes", "on", "y", "1"];
pub const OFF: &[&str] = &["false", "no", "off", "n", "0"];

const SIZE_UNITS: &[(&str, u128)] = &[
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
    ("B", 1),
];
const TIME_UNITS: &[(&str, u128)] = &[
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1000),
    ("ns", 1),
];

impl Scalar {
    /// The value as `Settings` deserialises it, or the cause and the remedy.
    pub fn read(self, typed: &str) -> Result<Value, String> {
        let text = typed.trim();
        let lower = text.to_lowercase();
        let is_off = OFF.contains(&lower.as_str());
        let refuse = |remedy: &str| format!("{} is not valid; write {remedy}", quote(text));
        Ok(match self {
            Self::Switch if is_off || ON.contains(&lower.as_str()) => json!(!is_off),
            Self::Switch => return Err(refuse("true or false")),
            Self::Choice(words) if is_off && words.contains(&"none") => json!("none"),
            Self::Choice(words) => json!(choose(text, words)?),
            Self::Count { least } => json!(
                whole(text)
                    .filter(|count| (least.into()..=MAX_COUNT.into()).contains(count))
                    .ok_or_else(|| refuse(&format!("a whole number from {least} to {MAX_COUNT}")))?
            ),
            Self::Size => json!(
                whole(text)
                    .or_else(|| Some(text.parse::<ByteSize>().ok()?.as_u64()))
                    .filter(|bytes| (1..=MAX_SIZE).contains(bytes))
                    .ok_or_else(|| refuse("a size from 1B to 1TiB, such as 500kB or 16MiB"))?
            ),
            Self::Time { least } => json!(time(&lower, least)?),
            Self::Share => json!(
                text.parse::<f64>()
                    .ok()
                    .filter(|share| *share > 0.0 && *share <= 1.0)
                    .ok_or_else(|| refuse("a number above 0 and at most 1, such as 0.2"))?
            ),
            Self::Text | Self::Input | Self::Output => json!(text),
            Self::Server | Self::Version if lower == "auto" => Value::Null,
            Self::Server => json!(lower),
            Self::Version => {
                json!(
                    text.strip_prefix(['v', 'V'])
                        .filter(|rest| rest.starts_with(char::is_numeric))
                        .unwrap_or(text)
                )
            }
            Self::HeaderValue if http::HeaderValue::from_str(text).is_ok() => json!(text),
            Self::HeaderValue => {
                return Err("a header's value has a line break or control character; remove it".into());
            }
            Self::Listen if lower == "none" || (is_off && lower != "0") => Value::Null,
            Self::Listen => match split_address(text) {
                Ok((host, Some(port))) => {
                    json!(format!("{}:{port}", if host.is_empty() { "0.0.0.0" } else { &host }))
                }
                _ => return Err(refuse("HOST:PORT, such as 127.0.0.1:9464, or off")),
            },
            Self::TargetUrl => {
                let url = reachable(text)?;
                json!(if url.path() == "/" { url.with_path("/metrics")? } else { url }.expose().to_string())
            }
            // Its scheme and path depend on the protocol: `rules` finishes it.
            Self::Endpoint => reachable(text).map(|_| json!(text))?,
        })
    }

    /// A serialised value as it is written in a file.
    pub fn show(self, value: &Value) -> Value {
        let shown = match self {
            Self::Size => value.as_u64().map(|bytes| in_units(bytes.into(), SIZE_UNITS)),
            Self::Time { .. } => serde_json::from_value(value.clone()).ok().map(show_time),
            Self::Server | Self::Version if value.is_null() => Some("auto".to_owned()),
            _ => value.as_str().map(|text| text.replace("${", "$${")),
        };
        shown.map_or_else(|| value.clone(), Value::String)
    }
}

pub fn choose(text: &str, words: &[&'static str]) -> Result<&'static str, String> {
    let found = words.iter().copied().find(|word| word.eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("{} is not a choice; write one of {}", quote(text), words.join(", ")))
}

pub fn header_name(name: &str) -> Result<(), String> {
    match http::HeaderName::from_bytes(name.as_bytes()) {
        Ok(_) => Ok(()),
        Err(_) => Err("a header's name is not valid; use letters, digits and hyphens".into()),
    }
}

/// The text for a message, unless it could be a misplaced URL, header or key.
pub fn quote(text: &str) -> String {
    if text.len() > 24 || text.contains(['@', '?', '=']) {
        "the value".to_owned()
    } else {
        format!("`{text}`")
    }
}

fn reachable(text: &str) -> Result<Url, String> {
    let url: Url = text.parse()?;
    if url.port() == 0 {
        Err("has port 0; write the port that the server listens on".into())
    } else {
        Ok(url)
    }
}

/// Also `1e+06` and `1000.0`, which is how Helm and other generators write whole numbers.
fn whole(text: &str) -> Option<u64> {
    let number: f64 = text.replace('_', "").parse().ok()?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

fn time(text: &str, least: Duration) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(time) if time < least => {
            Err(format!("{} is too short; write at least {}", quote(text), show_time(least)))
        }
        Ok(time) if time > MAX_TIME => Err(format!("{} is too long; write at most 365d", quote(text))),
        Ok(time) => Ok(time),
        Err(_) if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number > 0.0) => {
            Err(format!("{} has no unit; write {text}s or {text}ms", quote(text)))
        }
        Err(_) => Err(format!("{} is not a duration; write it like 500ms, 10s or 5m", quote(text))),
    }
}

fn show_time(time: Duration) -> String {
    if time.is_zero() { "0s".to_owned() } else { in_units(time.as_nanos(), TIME_UNITS) }
}

/// In the largest unit that leaves a whole number.
fn in_units(amount: u128, units: &[(&str, u128)]) -> String {
    let (name, unit) = units.iter().find(|(_, unit)| amount.is_multiple_of(*unit)).unwrap_or(&("", 1));
    format!("{}{name}", amount / unit)
}
