//! What changes between two releases of one server.

use serde::Serialize;

use super::exposure::{Exposure, Output};
use super::facts::Family;
use crate::prom::canonical;

#[derive(Debug, Default, Serialize)]
pub struct Drift<'a> {
    pub added: Vec<String>,
    pub deprecated: Vec<String>,
    /// Still there behind the server's flag for hidden families.
    pub hidden: Vec<String>,
    pub renamed: Vec<Rename>,
    pub removed: Vec<String>,
    /// Families that count in another unit afterwards, under the same name or a new one.
    pub rescaled: Vec<String>,
    pub gained: Vec<&'a str>,
    pub lost: Vec<&'a str>,
    /// Output metrics that were derived and are now measured by the server.
    pub now_measured: Vec<&'a str>,
    pub now_derived: Vec<&'a str>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Rename {
    pub from: String,
    pub to: Vec<String>,
}

impl<'a> Drift<'a> {
    /// `to` may be the older of the two.
    pub fn between(from: &Exposure<'a>, to: &Exposure<'a>) -> Self {
        let mut drift = Self::default();
        drift.compare_families(from, to);
        drift.compare_outputs(&usable_outputs(from), &usable_outputs(to));
        for source in to.schema.metrics.iter().flat_map(|rule| &rule.sources) {
            let releases = &to.schema.facts.releases;
            let changed = source.scale_before.as_ref().and_then(|before| releases.find(before.version));
            if changed.is_some_and(|changed| (from.release < changed) != (to.release < changed)) {
                let older = if from.release < to.release { from } else { to };
                drift.rescaled.extend(older.family_of(source).map(|family| older.name_of(family)));
            }
        }
        for names in [&mut drift.added, &mut drift.deprecated, &mut drift.hidden, &mut drift.removed] {
            names.sort();
        }
        drift.rescaled.sort();
        drift.renamed.sort();
        drift
    }

    fn compare_families(&mut self, from: &Exposure, to: &Exposure) {
        let families = &to.schema.facts.families;
        for family in families {
            match (shows(from, family), shows(to, family)) {
                (false, true) => self.added.push(to.name_of(family)),
                (true, true) if family.is_deprecated(to.release) && !family.is_deprecated(from.release) => {
                    self.deprecated.push(to.name_of(family));
                }
                (true, false) => {
                    // In a downgrade, the family is replaced by those that it once replaced.
                    let predecessors = families.iter().filter(|older| {
                        let is_back = shows(to, older) && !shows(from, older);
                        is_back && successors(from, older).iter().any(|newer| std::ptr::eq(*newer, family))
                    });
                    let replacements = successors(to, family).into_iter().chain(predecessors);
                    let replacements: Vec<_> =
                        replacements.map(|replacement| to.name_of(replacement)).collect();
                    if to.has(family) {
                        self.hidden.push(to.name_of(family));
                    }
                    if !replacements.is_empty() {
                        self.renamed.push(Rename { from: from.name_of(family), to: replacements });
                    } else if !to.has(family) {
                        self.removed.push(from.name_of(family));
                    }
                }
                (false, false) if from.has(family) && !to.has(family) => {
                    self.removed.push(from.name_of(family))
                }
                _ => {}
            }
        }
    }

    fn compare_outputs(&mut self, before: &[Output<'a>], after: &[Output<'a>]) {
        for output in after {
            match before.iter().find(|old| old.name == output.name) {
                None => self.gained.push(output.name),
                // For a metric behind a flag, whether it is derived depends on the flag, not the release.
                Some(old) if old.derived == output.derived || !output.needs.is_empty() => {}
                Some(_) if output.derived => self.now_derived.push(output.name),
                Some(_) => self.now_measured.push(output.name),
            }
        }
        let names = before.iter().map(|old| old.name);
        self.lost.extend(names.filter(|name| after.iter().all(|output| output.name != *name)));
    }
}

fn shows(exposure: &Exposure, family: &Family) -> bool {
    exposure.has(family) && !family.is_hidden(exposure.release)
}

/// The outputs, less those that only hidden families give: an upgrade with unchanged flags loses those.
fn usable_outputs<'a>(exposure: &Exposure<'a>) -> Vec<Output<'a>> {
    let hidden_flag = exposure.schema.facts.hidden_flag.as_deref();
    let mut outputs = exposure.outputs();
    outputs.retain(|output| hidden_flag.is_none_or(|flag| output.needs != [flag]));
    outputs
}

/// The families that stand in for this one in that release, through any number of renames.
fn successors<'a>(exposure: &Exposure<'a>, family: &'a Family) -> Vec<&'a Family> {
    let facts = &exposure.schema.facts;
    let mut pending = vec![family];
    let mut visited = Vec::new();
    let mut found = Vec::new();
    while let Some(older) = pending.pop() {
        for position in older.replaced_by.iter().filter_map(|name| facts.position("", &canonical(name))) {
            if visited.contains(&position) {
                continue;
            }
            let Some(newer) = facts.families.get(position) else { continue };
            visited.push(position);
            if shows(exposure, newer) { found.push(newer) } else { pending.push(newer) }
        }
    }
    found
}
