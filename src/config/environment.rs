//! The process's variables, and the `INFERTAP_*` ones as a layer of settings.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::layer::Place;
use super::mistakes::Findings;
use super::tree::{Node, Source};

pub const FILE_VARIABLE: &str = "INFERTAP_CONFIG";

/// A copy of the variables. It has no `Debug`: they hold secrets.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub fn from_process() -> Self {
        std::env::vars_os().collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Lays the `INFERTAP_*` variables over the tree.
    pub(super) fn apply(&self, root: &mut Node, findings: &mut Findings) {
        let mut ours: Vec<_> = self
            .0
            .iter()
            .filter(|(name, value)| *name != FILE_VARIABLE && !value.is_empty())
            .filter_map(|(name, value)| {
                let name = name.to_str()?;
                Some((path_of(name.strip_prefix("INFERTAP_")?), name, value))
            })
            .collect();
        // A list comes before its items, and item 2 before item 10.
        ours.sort_by_cached_key(|(path, ..)| {
            path.iter().map(|part| (part.len(), part.clone())).collect::<Vec<_>>()
        });
        for (path, name, value) in ours {
            let source = Source::Variable(name.into());
            match (Place::find(&path.iter().map(String::as_str).collect::<Vec<_>>()), value.to_str()) {
                (Ok(place), Some(text)) if place.is_section_for(text) => {
                    findings.warn(
                        "",
                        &source,
                        "names a section, so it is ignored; add `__` and one of its keys",
                    );
                }
                (Ok(place), Some(text)) => place.set_typed(root, text, &source, findings),
                (Ok(_), None) => findings.mistake("", &source, "is not UTF-8; set it again as UTF-8"),
                (Err(_), _) if is_service_link(name) => {}
                (Err(unknown), _) => {
                    let problem =
                        format!("{} (Ignored. In a variable, `__` stands for the dot.)", unknown.problem);
                    findings.warn(&unknown.key, &source, &problem);
                }
            }
        }
    }
}

impl<Name: Into<OsString>, Value: Into<OsString>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<Pairs: IntoIterator<Item = (Name, Value)>>(pairs: Pairs) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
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
