//! How values are written: durations, sizes, addresses and the like.
//!
//! A notation is a marker type that a field names in `#[serde(with = "...")]`, so the field keeps its plain Rust
//! type. It parses, bounds and prints the value, and gives its JSON Schema. There, `format` is the manual's
//! word for it, and `pattern` matches its text.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::diagnostics::{InvalidValue, quote};
use super::url::{Url, split_address};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

// Far above any use, and low enough that sums with them cannot overflow.
pub const MAX_COUNT: u64 = 1_000_000_000;
const MAX_SIZE: u64 = 1 << 40;
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

pub const ON: &[&str] = &["true", "yes", "on", "y", "1"];
pub const OFF: &[&str] = &["false", "no", "off", "n", "0"];

pub const NUMBER_PATTERN: &str = r"[0-9]+(\.[0-9]+)?";

// The formats that other files look for.
pub const URL: &str = "URL";
pub const INPUT_PATH: &str = "input path";
pub const OUTPUT_PATH: &str = "output path";
pub const HEADER_VALUE: &str = "header value";

pub trait Notation {
    type Value;

    fn parse(text: &str) -> Result<Self::Value, InvalidValue>;

    fn print(value: &Self::Value) -> Json;

    fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Self::Value, D::Error> {
        Self::parse(&String::deserialize(input)?).map_err(serde::de::Error::custom)
    }

    fn serialize<S: Serializer>(value: &Self::Value, output: S) -> Result<S::Ok, S::Error> {
        Self::print(value).serialize(output)
    }
}

/// For a setting without a default: `#[serde(with = "Option::<Timeout>")]`.
impl<N: Notation> Notation for Option<N> {
    type Value = Option<N::Value>;

    fn parse(text: &str) -> Result<Self::Value, InvalidValue> {
        N::parse(text).map(Some)
    }

    fn print(value: &Self::Value) -> Json {
        value.as_ref().map_or(Json::Null, N::print)
    }
}

/// `auto`, which is `None`, or a value in the notation `N`.
pub struct Auto<N>(PhantomData<N>);

impl<N: Notation> Notation for Auto<N> {
    type Value = Option<N::Value>;

    fn parse(text: &str) -> Result<Self::Value, InvalidValue> {
        if text.eq_ignore_ascii_case("auto") { Ok(None) } else { N::parse(text).map(Some) }
    }

    fn print(value: &Self::Value) -> Json {
        value.as_ref().map_or(json!("auto"), N::print)
    }
}

impl<N: JsonSchema> JsonSchema for Auto<N> {
    fn schema_name() -> Cow<'static, str> {
        format!("Auto{}", N::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = N::json_schema(generator);
        if let Some(Json::String(pattern)) = schema.get_mut("pattern") {
            *pattern = format!("{pattern}|{}", any_case(&["auto"]));
        }
        schema
    }
}

/// How often something recurs.
pub type Interval = Time<10>;
pub type Timeout = Time<1>;
/// A delay, which may be zero.
pub type Wait = Time<0>;

#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = "duration", "pattern" = duration_pattern()))]
pub struct Time<const MIN_MILLISECONDS: u64>;

fn duration_pattern() -> String {
    let units = "[nN][sS]|[uU][sS]|[mM][sS]|[sS]|[mM]|[hH]|[dD]";
    let words = "(milli)?sec(ond)?s?|min(ute)?s?|hours?|days?";
    format!("0|({NUMBER_PATTERN} ?({units}|{words}) ?)+")
}

impl<const MIN_MILLISECONDS: u64> Notation for Time<MIN_MILLISECONDS> {
    type Value = Duration;

    fn parse(text: &str) -> Result<Duration, InvalidValue> {
        parse_duration(&text.to_lowercase(), Duration::from_millis(MIN_MILLISECONDS))
    }

    fn print(time: &Duration) -> Json {
        json!(print_duration(*time))
    }
}

fn parse_duration(text: &str, minimum: Duration) -> Result<Duration, InvalidValue> {
    let problem = match humantime::parse_duration(text) {
        Ok(time) if time < minimum => format!("is too short; write at least {}", print_duration(minimum)),
        Ok(time) if time > MAX_TIME => "is too long; write at most 365d".to_owned(),
        Ok(time) => return Ok(time),
        Err(_) if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number > 0.0) => {
            format!("has no unit; write {text}s or {text}ms")
        }
        Err(_) => "is not a duration; write it like 500ms, 10s or 5m".to_owned(),
    };
    Err(InvalidValue::new(format!("{} {problem}", quote(text))))
}

fn print_duration(time: Duration) -> String {
    const UNITS: &[(&str, u128)] = &[
        ("h", 3_600_000_000_000),
        ("m", 60_000_000_000),
        ("s", 1_000_000_000),
        ("ms", 1_000_000),
        ("us", 1000),
        ("ns", 1),
    ];
    if time.is_zero() { "0s".to_owned() } else { in_largest_unit(time.as_nanos(), UNITS) }
}

/// A number of bytes.
#[derive(JsonSchema)]
#[schemars(with = "u64", extend("format" = "size", "minimum" = 1))]
#[schemars(extend("pattern" = format!("{NUMBER_PATTERN} ?([kKmMgGtT][iI]?)?[bB]?")))]
pub struct Size;

impl Notation for Size {
    type Value = usize;

    fn parse(text: &str) -> Result<usize, InvalidValue> {
        let bytes = parse_whole_number(text).or_else(|| Some(text.parse::<ByteSize>().ok()?.as_u64()));
        match bytes {
            Some(bytes @ 1..=MAX_SIZE) => Ok(usize::try_from(bytes).unwrap_or(usize::MAX)),
            _ => Err(InvalidValue::expected(text, "a size from 1B to 1TiB, such as 500kB or 16MiB")),
        }
    }

    fn print(bytes: &usize) -> Json {
        const UNITS: &[(&str, u128)] = &[
            ("GiB", 1 << 30),
            ("GB", 1_000_000_000),
            ("MiB", 1 << 20),
            ("MB", 1_000_000),
            ("KiB", 1 << 10),
            ("kB", 1000),
            ("B", 1),
        ];
        json!(in_largest_unit(*bytes as u128, UNITS))
    }
}

/// Uses the first of `units` that leaves a whole number.
fn in_largest_unit(amount: u128, units: &[(&str, u128)]) -> String {
    let (name, unit) = units.iter().find(|(_, unit)| amount.is_multiple_of(*unit)).unwrap_or(&("", 1));
    format!("{}{name}", amount / unit)
}

/// A fraction above 0 and at most 1.
#[derive(JsonSchema)]
#[schemars(with = "f64", extend("format" = "number", "exclusiveMinimum" = 0, "maximum" = 1, "pattern" = NUMBER_PATTERN))]
pub struct Share;

impl Notation for Share {
    type Value = f64;

    fn parse(text: &str) -> Result<f64, InvalidValue> {
        match text.parse() {
            Ok(share) if share > 0.0 && share <= 1.0 => Ok(share),
            _ => Err(InvalidValue::expected(text, "a number above 0 and at most 1, such as 0.2")),
        }
    }

    fn print(share: &f64) -> Json {
        json!(share)
    }
}

/// The `Share` of requests that should meet an objective, which people tend to give in percent.
#[derive(JsonSchema)]
#[schemars(with = "Share")]
pub struct Attainment;

impl Notation for Attainment {
    type Value = f64;

    fn parse(text: &str) -> Result<f64, InvalidValue> {
        Share::parse(text).map_err(|_| {
            InvalidValue::expected(text, "a share above 0 and at most 1, such as 0.999 for 99.9%")
        })
    }

    fn print(share: &f64) -> Json {
        Share::print(share)
    }
}

/// `HOST:PORT`, or `off`, which is `None`. The schema allows `false`, since Helm reads an unquoted `off` as that.
#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = "address", "type" = ["string", "boolean"], "not" = {"const": true}))]
#[schemars(extend("pattern" = format!(".*:[0-9]+|{}", any_case(&["off", "no", "false", "none"]))))]
pub struct Listen;

impl Notation for Listen {
    type Value = Option<String>;

    fn parse(text: &str) -> Result<Option<String>, InvalidValue> {
        // `0` is more likely meant as a port than as off.
        if text.eq_ignore_ascii_case("none") || (parse_switch(text) == Some(false) && text != "0") {
            return Ok(None);
        }
        match split_address(text) {
            Ok((host, Some(port))) if host.is_empty() => Ok(Some(format!("0.0.0.0:{port}"))),
            Ok((host, Some(port))) => Ok(Some(format!("{host}:{port}"))),
            _ => Err(InvalidValue::expected(text, "HOST:PORT, such as 127.0.0.1:9464, or off")),
        }
    }

    fn print(address: &Option<String>) -> Json {
        json!(address)
    }
}

/// A URL to connect to.
#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = URL))]
pub struct Endpoint;

impl Notation for Endpoint {
    type Value = Url;

    fn parse(text: &str) -> Result<Url, InvalidValue> {
        let url: Url = text.parse()?;
        if url.port() == 0 {
            return Err(InvalidValue::new("has port 0; write the port that the server listens on"));
        }
        Ok(url)
    }

    fn print(url: &Url) -> Json {
        json!(format!("{url:#}"))
    }
}

/// An `Endpoint` whose path is `/metrics` unless it has one.
#[derive(JsonSchema)]
#[schemars(with = "Endpoint")]
pub struct TargetUrl;

impl Notation for TargetUrl {
    type Value = Url;

    fn parse(text: &str) -> Result<Url, InvalidValue> {
        let url = Endpoint::parse(text)?;
        if url.path() == "/" { url.with_path("/metrics") } else { Ok(url) }
    }

    fn print(url: &Url) -> Json {
        Endpoint::print(url)
    }
}

/// A name in any letter case.
#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = "text"))]
pub struct ServerName;

impl Notation for ServerName {
    type Value = String;

    fn parse(text: &str) -> Result<String, InvalidValue> {
        Ok(text.to_lowercase())
    }

    fn print(name: &String) -> Json {
        json!(name)
    }
}

/// A version, with or without a leading `v`.
#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = "text"))]
pub struct Version;

impl Notation for Version {
    type Value = String;

    fn parse(text: &str) -> Result<String, InvalidValue> {
        match text.strip_prefix(['v', 'V']) {
            Some(number) if number.starts_with(char::is_numeric) => Ok(number.to_owned()),
            _ => Ok(text.to_owned()),
        }
    }

    fn print(version: &String) -> Json {
        json!(version)
    }
}

// The next three are plain text to `serde`, so a field names them in `#[schemars(with = "...")]`.

/// A path that infertap reads. An absent one is a warning.
#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = INPUT_PATH))]
pub struct InputPath;

/// A path that infertap creates.
#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = OUTPUT_PATH))]
pub struct OutputPath;

#[derive(JsonSchema)]
#[schemars(with = "String", extend("format" = HEADER_VALUE, "type" = ["string", "integer", "boolean"]))]
pub struct HeaderValue;

pub fn check_header_name(name: &str) -> Result<(), InvalidValue> {
    match http::HeaderName::from_bytes(name.as_bytes()) {
        Ok(_) => Ok(()),
        Err(_) => Err(InvalidValue::new("a header's name is not valid; use letters, digits and hyphens")),
    }
}

pub fn check_header_value(text: &str) -> Result<(), InvalidValue> {
    match http::HeaderValue::from_str(text) {
        Ok(_) => Ok(()),
        Err(_) => Err(InvalidValue::new("a header's value has a line break or control character; remove it")),
    }
}

pub fn parse_switch(text: &str) -> Option<bool> {
    let word = text.to_lowercase();
    if ON.contains(&word.as_str()) {
        Some(true)
    } else if OFF.contains(&word.as_str()) {
        Some(false)
    } else {
        None
    }
}

/// Also takes `1e+06` and `1000.0`, which is how Helm and other generators write whole numbers.
pub fn parse_whole_number(text: &str) -> Option<u64> {
    let number: f64 = text.replace('_', "").parse().ok()?;
    if number >= 0.0 && number.fract() == 0.0 { Some(number as u64) } else { None }
}

/// The one of `words` that `text` is, in any letter case.
pub fn choose<'a>(text: &str, words: &[&'a str]) -> Result<&'a str, InvalidValue> {
    let found = words.iter().copied().find(|word| word.eq_ignore_ascii_case(text));
    found.ok_or_else(|| {
        InvalidValue::new(format!("{} is not a choice; write one of {}", quote(text), words.join(", ")))
    })
}

/// A pattern for any of `words` in any letter case. JSON Schema's patterns have no flags.
pub fn any_case(words: &[&str]) -> String {
    let letter =
        |c: char| if c.is_ascii_lowercase() { format!("[{c}{}]", c.to_ascii_uppercase()) } else { c.into() };
    words.iter().map(|word| word.chars().map(letter).collect::<String>()).collect::<Vec<_>>().join("|")
}
