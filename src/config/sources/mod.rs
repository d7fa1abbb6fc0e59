//! Merges the file, the variables and the flags into one `config::Value`.
//!
//! The file is parsed by a `config::Format`. Each variable and flag is a `config::Source`, which `config` merges
//! over it. Every scalar stays text, as it was typed, and every value knows its origin.

mod expand;
mod file;
mod flags;
pub mod otel;
mod shorthand;
mod tree;
mod variables;
mod yaml;

use config::Value;
use serde_json::Value as Json;

pub use self::flags::Overrides;
use self::tree::Tree;
use super::diagnostics::Diagnostics;
use super::environment::Environment;
use super::key::Key;

/// A later source wins.
pub fn merge(schema: &Json, overrides: &Overrides, env: &Environment, diagnostics: &Diagnostics) -> Value {
    let entries = overrides.file(env).map(|path| file::read(&path, diagnostics));
    let mut root = Value::new(None, entries.unwrap_or_default());
    expand::expand_variables(&mut root, &Key::default(), env, diagnostics);
    let mut tree = Tree::new(root, schema, diagnostics);
    otel::apply(env, &mut tree);
    variables::apply(env, &mut tree);
    flags::apply(overrides, &mut tree);
    tree.into_value()
}
