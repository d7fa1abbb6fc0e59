//! The JSON Schema of a settings file.
//!
//! It has no `$ref`, and its patterns suit Go's engine too, so it can stand inside a Helm values schema.

use serde_json::{Map, Value, json};

use super::keys::ROOT;
use super::kind::{Kind, Scalar};
use super::scalar::{MAX_COUNT, OFF, ON};
use super::{Destination, Settings};

const NUMBER: &str = r"[0-9]+(\.[0-9]+)?";

pub fn json_schema() -> Value {
    let mut schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "infertap settings"});
    if let (Value::Object(schema), Value::Object(root)) = (&mut schema, describe(&ROOT, &defaults())) {
        schema.extend(root);
    }
    schema["properties"]["$schema"] = json!({"type": "string"});
    schema
}

/// The default of every key as it is written, those within `spans.forward` included.
pub(super) fn defaults() -> Value {
    let mut settings = Settings::default();
    settings.spans.forward = Some(Destination::default());
    let mut written = settings.as_written();
    written["spans"]["forward"]["endpoint"] = Value::Null;
    written["spans"]["forward"]["append_path"] = json!(true);
    written
}

/// `null` is allowed throughout: it leaves the default.
fn describe(kind: &Kind, default: &Value) -> Value {
    match kind {
        Kind::Scalar(scalar) => describe_scalar(*scalar),
        Kind::List(item) => {
            json!({"type": ["array", "string", "null"], "items": describe(item, &default[0])})
        }
        Kind::Map(_, scalar) => {
            json!({"type": ["object", "null"], "additionalProperties": describe_scalar(*scalar)})
        }
        Kind::Section(section) => {
            let mut properties = Map::new();
            for key in section.keys() {
                let mut property = describe(&key.kind, &default[key.name]);
                property["description"] = json!(key.meaning);
                if matches!(key.kind, Kind::Scalar(_)) {
                    property["default"] = default[key.name].clone();
                }
                properties.insert(key.name.to_owned(), property);
            }
            let types: &[&str] =
                if section.bare.is_some() { &["object", "string", "null"] } else { &["object", "null"] };
            json!({"type": types, "additionalProperties": false, "properties": properties})
        }
    }
}

fn describe_scalar(scalar: Scalar) -> Value {
    match scalar {
        Scalar::Switch => {
            json!({"type": ["boolean", "string", "null"], "pattern": pattern(&any_case(&[ON, OFF].concat()))})
        }
        // `examples` gives editors the words to offer; an `enum` would refuse `${VAR}` and other letter cases.
        Scalar::Choice(words) => {
            json!({"type": ["string", "null"], "pattern": pattern(&any_case(words)), "examples": words})
        }
        Scalar::Count { least } => json!({
            "type": ["integer", "string", "null"], "minimum": least, "maximum": MAX_COUNT, "pattern": pattern("[0-9_]+"),
        }),
        Scalar::Size => json!({
            "type": ["integer", "string", "null"], "minimum": 1, "pattern": pattern(&format!("{NUMBER} ?([kKmMgGtT][iI]?)?[bB]?")),
        }),
        Scalar::Time { .. } => {
            let units = any_case(&["ns", "us", "ms", "s", "m", "h", "d"]);
            let words = "(milli)?sec(ond)?s?|min(ute)?s?|hours?|days?";
            json!({"type": ["string", "null"], "pattern": pattern(&format!("0|({NUMBER} ?({units}|{words}) ?)+"))})
        }
        Scalar::Share => json!({
            "type": ["number", "string", "null"], "exclusiveMinimum": 0, "maximum": 1, "pattern": pattern(NUMBER),
        }),
        // Helm reads an unquoted `off` as false.
        Scalar::Listen => json!({
            "type": ["string", "boolean", "null"], "not": {"const": true},
            "pattern": pattern(&format!(".*:[0-9]+|{}", any_case(&["off", "no", "false", "none"]))),
        }),
        // No fractions in text: by the time Helm validates an unquoted `0.10`, it has made it 0.1.
        Scalar::Text | Scalar::HeaderValue => json!({"type": ["string", "integer", "boolean", "null"]}),
        Scalar::Server
        | Scalar::Version
        | Scalar::Input
        | Scalar::Output
        | Scalar::TargetUrl
        | Scalar::Endpoint => {
            json!({"type": ["string", "null"]})
        }
    }
}

/// The whole text matches `form` or is empty, or it names a variable.
fn pattern(form: &str) -> String {
    format!(r"^({form})?$|\$\{{")
}

/// JSON Schema's patterns have no flags.
fn any_case(words: &[&str]) -> String {
    let letter =
        |c: char| if c.is_ascii_lowercase() { format!("[{c}{}]", c.to_ascii_uppercase()) } else { c.into() };
    words.iter().map(|word| word.chars().map(letter).collect::<String>()).collect::<Vec<_>>().join("|")
}
