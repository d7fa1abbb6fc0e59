//! From the sources to the effective settings.

use config::Value;
use serde::de::DeserializeOwned;

use super::diagnostics::{ConfigErrors, Diagnostics};
use super::environment::Environment;
use super::key::Key;
use super::rules;
use super::settings::{Admin, Log, Settings};
use super::sources::{self, Overrides};
use super::structure::schema_of;
use super::validate::{validate, without_nils};

#[derive(Debug, Clone, PartialEq)]
pub struct Loaded {
    pub settings: Settings,
    /// What was ignored or looks wrong, one line each.
    pub warnings: Vec<String>,
}

pub fn load(overrides: &Overrides, env: &Environment) -> Result<Loaded, ConfigErrors> {
    let diagnostics = Diagnostics::default();
    let tree = read(overrides, env, &diagnostics);
    let mut settings = match without_nils(&tree).try_deserialize() {
        Ok(settings) => settings,
        // A required key is missing or refused, and `validate` has said so.
        Err(_) if diagnostics.has_errors() => return Err(diagnostics.into_errors()),
        Err(error) => return Err(ConfigErrors(vec![error.to_string()])),
    };
    rules::apply(&mut settings, &tree, env, &diagnostics);
    if diagnostics.has_errors() {
        return Err(diagnostics.into_errors());
    }
    Ok(Loaded { settings, warnings: diagnostics.into_warnings() })
}

/// The `admin` section, so far as it can be read. Probes need it whatever else is wrong.
pub fn admin_despite_errors(overrides: &Overrides, env: &Environment) -> Admin {
    let diagnostics = Diagnostics::default();
    let tree = read(overrides, env, &diagnostics);
    let section_key = Key::default().child("admin");
    if diagnostics.is_refused(&section_key.child("listen")) && !diagnostics.is_refused(&section_key) {
        // Another address was meant, so the default one is not taken.
        return Admin { listen: None };
    }
    section_or_default(&tree, "admin")
}

/// The `log` section, so far as it can be read, so that the errors come in the format that was asked for.
pub fn log_despite_errors(overrides: &Overrides, env: &Environment) -> Log {
    section_or_default(&read(overrides, env, &Diagnostics::default()), "log")
}

fn section_or_default<T: DeserializeOwned + Default>(tree: &Value, name: &str) -> T {
    let section = without_nils(tree).into_table().ok().and_then(|mut sections| sections.swap_remove(name));
    section.and_then(|section| section.try_deserialize().ok()).unwrap_or_default()
}

fn read(overrides: &Overrides, env: &Environment, diagnostics: &Diagnostics) -> Value {
    let schema = schema_of::<Settings>();
    let mut tree = sources::merge(&schema, overrides, env, diagnostics);
    validate::<Settings>(&mut tree, &schema, diagnostics);
    tree
}
