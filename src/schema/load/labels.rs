//! The keys that declare labels, for a whole server or for one mapping.

use std::collections::BTreeMap;

use super::error::Invalid;
use super::file::{Entry, File};
use crate::schema::{LabelRules, Meaning};

/// Adds what the file's top level declares, `labels` apart.
pub fn of_server(rules: &mut LabelRules, file: &File) -> Result<(), Invalid> {
    let mut declared = merged(&file.shares, &file.copies, &file.totals);
    declared.extend(file.keep_if_several.iter().map(|label| (label, Meaning::KeptIfSeveral)));
    for label in &file.replica_labels {
        rules.declare(label, Meaning::Process);
    }
    declare_all(rules, declared, file.labels.0.iter().map(|(label, _)| &label.value))
}

pub fn of_mapping(entry: &Entry) -> Result<LabelRules, Invalid> {
    let mut rules = LabelRules::default();
    for (label, attribute) in entry.keep.iter().map(|label| (label, label)).chain(&entry.labels) {
        rules.declare(label, Meaning::Kept(attribute.clone()));
    }
    let declared = merged(&entry.shares, &entry.copies, &entry.totals);
    declare_all(&mut rules, declared, entry.keep.iter().chain(entry.labels.keys()))?;
    Ok(rules)
}

fn merged<'a>(
    shares: &'a [String],
    copies: &'a [String],
    totals: &'a BTreeMap<String, String>,
) -> Vec<(&'a String, Meaning)> {
    let shares = shares.iter().map(|label| (label, Meaning::Share));
    let copies = copies.iter().map(|label| (label, Meaning::Copy));
    let totals = totals.iter().map(|(label, value)| (label, Meaning::Total(value.clone())));
    shares.chain(copies).chain(totals).collect()
}

/// Refuses a label that is declared twice in one place, or that is also `kept` there.
fn declare_all<'a>(
    rules: &mut LabelRules,
    declared: Vec<(&'a String, Meaning)>,
    kept: impl Iterator<Item = &'a String>,
) -> Result<(), Invalid> {
    let mut seen: Vec<&String> = kept.collect();
    for (label, meaning) in declared {
        if label.is_empty() || label.strip_suffix('*').unwrap_or(label).contains('*') {
            return Err(Invalid(format!("{label:?} is not a label name; `*` may only end one")));
        }
        if seen.contains(&label) {
            return Err(Invalid(format!("the label {label} is declared twice; give it one meaning")));
        }
        seen.push(label);
        rules.declare(label, meaning);
    }
    Ok(())
}
