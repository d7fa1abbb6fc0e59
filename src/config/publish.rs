//! The JSON Schema for editors and Helm.
//!
//! It is the derived schema, widened to what a file may hold: shorthand, `null`, any letter case and `${VAR}`.
//! It has no `$ref`, and its patterns suit Go's engine too, so it can stand inside a Helm values schema.

use serde_json::{Map, Value, json};

use super::notation::{MAX_COUNT, NUMBER_PATTERN, OFF, ON, any_case};
use super::settings::Settings;
use super::structure::{Structure, choices, has_type, keys, schema_of};

pub fn json_schema() -> Value {
    let mut schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "infertap settings"});
    if let (Value::Object(schema), Value::Object(root)) = (&mut schema, widen(&schema_of::<Settings>())) {
        schema.extend(root);
    }
    schema["properties"]["$schema"] = json!({"type": "string"});
    schema
}

/// A key's doc comment, on one line.
pub fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

pub(super) fn widen(schema: &Value) -> Value {
    match Structure::of(schema) {
        Structure::Scalar => widen_scalar(schema),
        Structure::List { item } => json!({"type": ["array", "string", "null"], "items": widen(item)}),
        Structure::Map { value, .. } => {
            json!({"type": ["object", "null"], "additionalProperties": widen(value)})
        }
        Structure::Section { shorthand } => {
            let mut properties = Map::new();
            for (name, schema) in keys(schema) {
                let mut property = widen(schema);
                property["description"] = json!(description(schema));
                if matches!(Structure::of(schema), Structure::Scalar) {
                    property["default"] = schema["default"].clone();
                }
                properties.insert(name.to_owned(), property);
            }
            let types: &[&str] =
                if shorthand.is_some() { &["object", "string", "null"] } else { &["object", "null"] };
            json!({"type": types, "additionalProperties": false, "properties": properties})
        }
    }
}

fn widen_scalar(schema: &Value) -> Value {
    let choices = choices(schema);
    if !choices.is_empty() {
        // `examples` gives editors the words to offer; an `enum` would refuse `${VAR}` and other letter cases.
        return json!({"type": ["string", "null"], "pattern": pattern(&any_case(&choices)), "examples": choices});
    }
    let is_plain_text = has_type(schema, "string") && schema.get("format").is_none();
    if is_plain_text {
        // No fractions: by the time Helm validates an unquoted `0.10`, it has made it 0.1.
        return json!({"type": ["string", "integer", "boolean", "null"]});
    }

    let mut types = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
    for extra in ["string", "null"] {
        if !has_type(schema, extra) {
            types.push(json!(extra));
        }
    }
    let mut widened = json!({"type": types});
    for keyword in ["minimum", "exclusiveMinimum", "maximum", "not"] {
        if let Some(bound) = schema.get(keyword) {
            widened[keyword] = bound.clone();
        }
    }
    let syntax = match schema["pattern"].as_str() {
        Some(own) => own.to_owned(),
        None if has_type(schema, "string") => return widened,
        None if has_type(schema, "boolean") => any_case(&[ON, OFF].concat()),
        None if has_type(schema, "integer") => {
            widened["maximum"] = json!(schema["maximum"].as_u64().unwrap_or(MAX_COUNT));
            "[0-9_]+".to_owned()
        }
        None => NUMBER_PATTERN.to_owned(),
    };
    widened["pattern"] = json!(pattern(&syntax));
    widened
}

/// The whole text matches `syntax` or is empty, or it names a variable.
fn pattern(syntax: &str) -> String {
    format!(r"^({syntax})?$|\$\{{")
}
