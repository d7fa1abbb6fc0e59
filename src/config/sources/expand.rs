//! `${VAR}` in a file's values. It is filled in after parsing, so a variable cannot change the structure.

use config::{Value, ValueKind};

use crate::config::diagnostics::Diagnostics;
use crate::config::environment::Environment;
use crate::config::key::Key;

#[derive(Debug, thiserror::Error)]
enum VariableError {
    #[error("has a malformed `${{`; write ${{NAME}}, ${{NAME:-default}}, or $${{ for the characters")]
    Malformed,
    #[error("the variable {0} is not set; set it, or write ${{{0}:-default}}")]
    Unset(String),
    #[error("the variable {0} is not UTF-8; set it again as UTF-8")]
    NotUtf8(String),
}

/// A value that cannot be filled is reported, and becomes nil.
pub fn expand_variables(value: &mut Value, key: &Key, env: &Environment, diagnostics: &Diagnostics) {
    match &mut value.kind {
        ValueKind::String(text) => match fill(text, env) {
            Ok(filled) => *text = filled,
            Err(errors) => {
                for error in errors {
                    diagnostics.error(key, value.origin().unwrap_or_default(), error);
                }
                value.kind = ValueKind::Nil;
            }
        },
        ValueKind::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                expand_variables(item, &key.item(index), env, diagnostics);
            }
        }
        ValueKind::Table(entries) => {
            for (name, entry) in entries {
                expand_variables(entry, &key.child(name), env, diagnostics);
            }
        }
        _ => {}
    }
}

fn fill(text: &str, env: &Environment) -> Result<String, Vec<VariableError>> {
    let mut filled = String::new();
    let mut errors = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        // `$${` is a literal `${`.
        if before.ends_with('$') {
            filled.push('{');
            rest = after;
            continue;
        }
        let (reference, after) = after.split_once('}').ok_or_else(|| vec![VariableError::Malformed])?;
        match look_up(reference, env) {
            Ok(value) => filled.push_str(value),
            Err(VariableError::Malformed) => return Err(vec![VariableError::Malformed]),
            Err(error) => errors.push(error),
        }
        rest = after;
    }
    if errors.is_empty() { Ok(filled + rest) } else { Err(errors) }
}

/// `reference` is what stands between `${` and `}`.
fn look_up<'a>(reference: &'a str, env: &'a Environment) -> Result<&'a str, VariableError> {
    let (name, default) = match reference.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (reference, None),
    };
    // The OpenTelemetry Collector's spelling.
    let name = name.strip_prefix("env:").unwrap_or(name);
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_name || reference.contains("${") {
        return Err(VariableError::Malformed);
    }
    match (env.get(name), default) {
        (None, None) => Err(VariableError::Unset(name.to_owned())),
        (None, Some(default)) => Ok(default),
        (Some(value), Some(default)) if value.is_empty() => Ok(default),
        (Some(value), _) => value.to_str().ok_or_else(|| VariableError::NotUtf8(name.to_owned())),
    }
}
