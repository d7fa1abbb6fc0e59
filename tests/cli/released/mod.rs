//! What release 0.1.0 offered is still offered.
//!
//! Each test describes a part of the program's surface as lines of text, and compares them with the lines that the
//! release's binary gave, in `tests/fixtures/release-0.1.0`. Those files never change. A later release may add lines.

mod commands;
mod json;
mod metrics;
mod settings;
mod sidecar;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::run;

const RECORDING: &str = "tests/fixtures/recordings/vllm-0.35.0";

type Lines = BTreeSet<String>;

#[track_caller]
fn assert_still_offered(list: &str, offered: &Lines) {
    let path = format!("{}/tests/fixtures/release-0.1.0/{list}.txt", env!("CARGO_MANIFEST_DIR"));
    let released = std::fs::read_to_string(&path).unwrap();
    assert!(!released.trim().is_empty(), "{path} is empty");
    let gone: Vec<_> = released.lines().filter(|line| !offered.contains(*line)).collect();
    assert!(gone.is_empty(), "users rely on these lines of {path}, which are gone or changed: {gone:#?}");
}

/// What a command prints. Its exit code does not matter here.
#[track_caller]
fn json_output(args: &[&str]) -> Value {
    let finished = run(args);
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{args:?} gave no JSON: {finished:?}"))
}

/// The path of every key in a document, such as `.targets[].url`.
fn key_paths(document: &Value) -> Lines {
    let mut paths = Lines::new();
    walk("", document, &mut |path, _| {
        if !path.is_empty() && !path.ends_with("[]") {
            paths.insert(path.to_owned());
        }
    });
    paths
}

fn walk(path: &str, value: &Value, visit: &mut impl FnMut(&str, &Value)) {
    visit(path, value);
    match value {
        Value::Object(entries) => {
            for (key, entry) in entries {
                walk(&format!("{path}.{key}"), entry, visit);
            }
        }
        Value::Array(items) => {
            for item in items {
                walk(&format!("{path}[]"), item, visit);
            }
        }
        _ => {}
    }
}

/// The keys of all the complete lines of a JSON Lines file.
fn json_lines_key_paths(path: &std::path::Path) -> Lines {
    crate::record::json_lines(path).iter().flat_map(key_paths).collect()
}
