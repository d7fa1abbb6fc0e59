//! The `INFERTAP_*` variables. `config::Environment` cannot index a list or name a map entry that has dots.

use super::tree::Tree;
use crate::config::environment::Environment;
use crate::config::key::Key;

pub const FILE_VARIABLE: &str = "INFERTAP_CONFIG";

pub fn apply(env: &Environment, tree: &mut Tree<'_>) {
    let mut variables = Vec::new();
    for (name, value) in env.iter() {
        if let Some(key) = name.strip_prefix("INFERTAP_")
            && name != FILE_VARIABLE
            && !value.is_empty()
        {
            variables.push((path_of(key), name, value));
        }
    }
    // A list comes before its items, and item 2 before item 10.
    variables.sort_by_cached_key(|(path, ..)| {
        path.iter().map(|part| (part.len(), part.clone())).collect::<Vec<_>>()
    });
    let no_key = Key::default();
    for (path, name, value) in variables {
        match (tree.find(&path.iter().map(String::as_str).collect::<Vec<_>>()), value.to_str()) {
            (Ok(setting), Some(text)) if setting.is_section_given_word(text) => {
                let problem = "names a section, so it is ignored; add `__` and one of its keys";
                tree.diagnostics.warn(&no_key, name, problem);
            }
            (Ok(setting), Some(text)) => tree.set_from_text(&setting, text, name),
            (Ok(_), None) => tree.diagnostics.error(&no_key, name, "is not UTF-8; set it again as UTF-8"),
            (Err(_), _) if is_service_link(name) => {}
            (Err(unknown), _) => {
                let meant = tree.only_key_named(&path.join(".")).map(|key| variable_of(&key));
                let example = meant.map(|variable| format!(": {variable}")).unwrap_or_default();
                let problem = format!(
                    "{} (Ignored. In a variable, `__` stands for the dot{example}.)",
                    unknown.problem
                );
                tree.diagnostics.warn(&unknown.key, name, problem);
            }
        }
    }
}

fn variable_of(key: &Key) -> String {
    format!("INFERTAP_{}", key.to_string().replace('.', "__").to_uppercase())
}

fn path_of(name: &str) -> Vec<String> {
    let mut path: Vec<String> = name.split("__").map(str::to_lowercase).collect();
    // A shell allows no hyphen in a variable's name, and headers have them in place of underscores.
    if let [section, .., map, header] = path.as_mut_slice()
        && section != "resource"
        && matches!(map.as_str(), "headers" | "header_files")
    {
        *header = header.replace('_', "-");
    }
    path
}

/// Whether Kubernetes made this variable for a Service whose name begins with `infertap`.
fn is_service_link(name: &str) -> bool {
    !name.contains("__") && (name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT"))
}
