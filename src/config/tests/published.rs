//! The examples, and the files that are generated from the settings. `INFERTAP_BLESS=1` rewrites those.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::*;
use crate::config::key::Key;
use crate::config::notation::{INPUT_PATH, OUTPUT_PATH};
use crate::config::publish::description;
use crate::config::structure::{Structure, choices, has_type, is_section, keys, schema_of};

const MARK: &str = "<!-- The tables below are generated: INFERTAP_BLESS=1 cargo test --lib config -->\n";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn assert_current(path: &str, wanted: &str) {
    if std::env::var_os("INFERTAP_BLESS").is_some() {
        fs::write(in_project(path), wanted).unwrap();
    }
    let found = fs::read_to_string(in_project(path)).unwrap();
    assert!(found == wanted, "{path} is stale; run INFERTAP_BLESS=1 cargo test --lib config");
}

#[test]
fn the_json_schema_is_current() {
    assert_current("config/infertap.schema.json", &format!("{:#}\n", json_schema()));
}

/// Helm's schema cannot refer to another file, so it holds a copy.
#[test]
fn the_charts_schema_is_current() {
    let path = "helm/infertap/values.schema.json";
    let mut values: Value = serde_json::from_str(&fs::read_to_string(in_project(path)).unwrap()).unwrap();
    let mut settings = json_schema();
    settings.as_object_mut().unwrap().shift_remove("$schema");
    values["properties"]["settings"] = settings;
    assert_current(path, &format!("{values:#}\n"));
}

#[test]
fn the_manual_is_current() {
    let manual = fs::read_to_string(in_project("docs/settings.md")).unwrap();
    let (prose, _) = manual.split_once(MARK).unwrap();
    let mut tables = Vec::new();
    tabulate(&schema_of::<Settings>(), &Key::default(), &mut tables);
    assert_current("docs/settings.md", &format!("{prose}{MARK}{}", tables.concat()));
}

/// One table a section. Sections that several share are listed where they first come.
fn tabulate(schema: &Value, key: &Key, tables: &mut Vec<String>) {
    match Structure::of(schema) {
        Structure::List { item } => return tabulate(item, &key.child("N"), tables),
        Structure::Scalar | Structure::Map { .. } => return,
        Structure::Section { .. } => {}
    }
    let title = match key.to_string().as_str() {
        "" => "Top level".to_owned(),
        path if path.ends_with(".tls") => {
            "`tls` of a target, an exporter, `spans.forward` or `oauth2`".to_owned()
        }
        path if path.contains(".auth") => format!("`{}`", &path[path.find("auth").unwrap()..]),
        path => format!("`{path}`"),
    };
    let mut table = format!("\n### {title}\n\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n");
    for (name, schema) in keys(schema) {
        table +=
            &format!("| `{name}` | {} | {} | {} |\n", takes(schema), default(schema), description(schema));
    }
    if !tables.contains(&table) {
        tables.push(table);
    }
    for (name, schema) in keys(schema) {
        tabulate(schema, &key.child(name), tables);
    }
}

fn default(schema: &Value) -> String {
    let value = &schema["default"];
    if is_section(schema) || value.is_null() {
        String::new()
    } else if value[0].is_object() {
        "one, all defaults".to_owned()
    } else {
        format!("`{}`", value.to_string().replace("\":", ": ").replace(",\"", ", ").replace('"', ""))
    }
}

fn takes(schema: &Value) -> String {
    let choices = choices(schema);
    let word = match Structure::of(schema) {
        Structure::Section { .. } => "section",
        Structure::List { .. } => "list",
        Structure::Map { .. } => "map",
        Structure::Scalar if !choices.is_empty() => return format!("`{}`", choices.join("`, `")),
        Structure::Scalar => match schema["format"].as_str() {
            Some(INPUT_PATH | OUTPUT_PATH) => "path",
            Some(format) if has_type(schema, "string") || schema.get("pattern").is_some() => format,
            Some(_) => "number",
            None if has_type(schema, "boolean") => "switch",
            None => "text",
        },
    };
    word.to_owned()
}

#[test]
fn the_keys_and_the_fields_are_the_same() {
    fn compare(schema: &Value, value: &Value) {
        match Structure::of(schema) {
            // Lists and sections that are off by default have nothing to compare.
            _ if value.is_null() => {}
            Structure::List { item } => compare(item, &value[0]),
            Structure::Section { .. } => {
                // Loading uses up `append_path` to complete the endpoint.
                let mut names: Vec<_> =
                    keys(schema).map(|(name, _)| name).filter(|name| *name != "append_path").collect();
                let mut fields: Vec<_> = value.as_object().unwrap().keys().collect();
                names.sort();
                fields.sort();
                assert_eq!(fields, names);
                for (name, schema) in keys(schema) {
                    assert_ne!(description(schema), "", "{name} needs a doc comment");
                    compare(schema, &value[name]);
                }
            }
            Structure::Scalar | Structure::Map { .. } => {}
        }
    }
    let settings = yaml("spans: {forward: 'c:1'}").settings();
    compare(&schema_of::<Settings>(), &serde_json::to_value(settings).unwrap());
}

#[test]
fn the_json_schema_is_closed_and_stands_alone() {
    let schema = json_schema();
    let text = schema.to_string();
    assert_eq!(
        text.matches("\"properties\":").count(),
        text.matches("\"additionalProperties\":false").count()
    );
    assert!(!text.contains("$ref"));
    let version = &schema["properties"]["targets"]["items"]["properties"]["version"];
    assert_eq!(version["type"], serde_json::json!(["string", "null"]));
}

#[test]
fn each_example_loads_also_with_its_options_switched_on() {
    for (server, port) in [
        ("vllm", 8000),
        ("triton", 8002),
        ("jetstream", 9100),
        ("sglang", 30000),
        ("dynamo", 8000),
        ("trtllm", 8000),
        ("llamacpp", 8080),
        ("tgi", 3000),
    ] {
        let text = fs::read_to_string(in_project(&format!("config/{server}.yaml"))).unwrap();
        let Loaded { settings, warnings } = yaml(&text).load().unwrap();
        assert_eq!(warnings, [""; 0]);
        assert_eq!(
            (settings.targets[0].server.as_deref(), settings.targets[0].url.port()),
            (Some(server), port)
        );

        // Prose has a space after its `#`; an option has none.
        let uncomment = |line: &str| {
            let is_option = line.trim_start().starts_with('#') && !line.trim_start().starts_with("# ");
            if is_option { line.replacen('#', "", 1) + "\n" } else { format!("{line}\n") }
        };
        let full = yaml(&text.lines().map(uncomment).collect::<String>()).var("OTLP_API_KEY", "k").settings();
        assert_ne!(full, settings);
    }
}
