//! From the sources, lowest first, to the effective settings.

use super::check::Checker;
use super::keys::ROOT;
use super::mistakes::Findings;
use super::tree::{Node, Typed};
use super::{Admin, Environment, Mistakes, Overrides, Settings, expand, file, otel};

#[derive(Debug, Clone, PartialEq)]
pub struct Loaded {
    pub settings: Settings,
    /// What was ignored or looks wrong, one line each.
    pub warnings: Vec<String>,
}

pub fn load(overrides: &Overrides, env: &Environment) -> Result<Loaded, Mistakes> {
    let (values, findings) = read(overrides, env);
    if !findings.mistakes.is_empty() {
        return Err(Mistakes(findings.mistakes));
    }
    let settings =
        values.map(serde_json::from_value).transpose().map_err(|error| Mistakes(vec![error.to_string()]))?;
    Ok(Loaded { settings: settings.unwrap_or_default(), warnings: findings.warnings })
}

/// The `admin` section, so far as it can be read. Probes need it whatever else is wrong.
pub fn admin_despite_mistakes(overrides: &Overrides, env: &Environment) -> Admin {
    let admin = read(overrides, env).0.and_then(|mut values| Some(values.get_mut("admin")?.take()));
    admin.and_then(|admin| serde_json::from_value(admin).ok()).unwrap_or_default()
}

fn read(overrides: &Overrides, env: &Environment) -> (Option<serde_json::Value>, Findings) {
    let mut findings = Findings::default();
    let mut root = Node::NOTHING;
    match overrides.file(env).map(|path| file::read(&path)) {
        None => {}
        Some(Err(unreadable)) => findings.mistake("", &unreadable.source, &unreadable.problem),
        Some(Ok(Node { typed: Typed::Nothing, source })) => {
            findings.warn("", &source, "is empty, and sets nothing")
        }
        Some(Ok(tree)) => root = tree,
    }
    expand::expand(&mut root, "", env, &mut findings);
    otel::apply(env, &mut root, &mut findings);
    env.apply(&mut root, &mut findings);
    overrides.apply(&mut root, &mut findings);

    let values = Checker { env, findings: &mut findings }.check(&mut root, &ROOT, "");
    (values, findings)
}
