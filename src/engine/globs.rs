//! Finds the globs under `metrics` that match nothing.
//!
//! The schemas settle most of them when the settings are loaded. The rest may be meant for what passes through,
//! so they are held to each page.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::options::{UNMERGEABLE, matches_any};
use crate::config::Metrics;
use crate::model::text::{Printable, nearest};
use crate::model::{Kind, names};
use crate::schema::{Catalog, Rule, Schema};

/// Only a schema gives a name that begins with one of these.
const PORTABLE: [&str; 3] = ["gen_ai.", "inference.", "hw."];

/// What a setting's globs are matched against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Metric,
    Histogram,
    Attribute,
}

/// A glob that matches nothing in the schemas.
#[derive(Debug)]
pub struct UnknownGlob {
    key: &'static str,
    pub subject: Subject,
    pub glob: String,
    /// What was probably meant. `None` if only a page can tell that the glob is wrong.
    pub advice: Option<String>,
}

impl UnknownGlob {
    pub fn warning(&self) -> String {
        let noun = match self.subject {
            Subject::Metric => "output metric",
            Subject::Histogram => "output histogram",
            Subject::Attribute => "attribute that can be dropped",
        };
        let advice = self.advice.as_deref().unwrap_or("`infertap convert` shows what this page gives");
        Printable(&format!("metrics.{}: `{}` matches no {noun}; {advice}", self.key, self.glob)).to_string()
    }
}

pub fn unknown_globs(metrics: &Metrics, catalog: &Catalog) -> Vec<UnknownGlob> {
    let with_buckets = metrics.buckets.keys().cloned().collect();
    let mut unknown = Vec::new();
    for (key, subject, globs) in [
        ("include", Subject::Metric, &metrics.include),
        ("exclude", Subject::Metric, &metrics.exclude),
        ("refine", Subject::Histogram, &metrics.refine),
        ("buckets", Subject::Histogram, &with_buckets),
        ("drop_attributes", Subject::Attribute, &metrics.drop_attributes),
    ] {
        if globs.is_empty() {
            continue;
        }
        let known = Vocabulary::of(subject, catalog);
        for glob in globs.iter().filter(|glob| !known.has(glob)) {
            unknown.push(UnknownGlob { key, subject, glob: glob.clone(), advice: known.advice(glob, globs) });
        }
    }
    unknown
}

#[derive(Default)]
struct Vocabulary<'a> {
    names: BTreeSet<&'a str>,
    /// What a server calls one of `names`, and that name.
    servers_own: Vec<(String, &'a str)>,
}

impl<'a> Vocabulary<'a> {
    fn of(subject: Subject, catalog: &'a Catalog) -> Self {
        let mut known = Self::default();
        match subject {
            Subject::Metric => known.names.extend([names::SLO_JUDGED, names::SLO_MET, names::SLO_TARGET]),
            Subject::Histogram => {}
            Subject::Attribute => known.names.extend(names::ADDED_ATTRIBUTES),
        }
        for schema in catalog.schemas() {
            for rule in &schema.metrics {
                match subject {
                    Subject::Attribute => known.add_attributes(schema, rule),
                    Subject::Histogram if rule.metric.kind != Kind::Histogram => {}
                    _ => known.add_metric(schema, rule),
                }
            }
        }
        known
    }

    fn add_metric(&mut self, schema: &Schema, rule: &'a Rule) {
        self.names.insert(&rule.metric.name);
        let Some(prefix) = schema.facts.prefixes.first().filter(|prefix| !prefix.is_empty()) else { return };
        for source in rule.sources.iter().filter(|source| source.prefixed) {
            self.servers_own.push((format!("{prefix}{}", source.family), &rule.metric.name));
        }
    }

    fn add_attributes(&mut self, schema: &'a Schema, rule: &'a Rule) {
        self.names.extend(rule.attributes.iter().map(|(key, _)| key));
        let models = schema.model_labels.iter().map(|label| (label.as_str(), names::MODEL));
        let of_sources = rule.sources.iter().flat_map(|source| source.labels.kept());
        for (label, attribute) in schema.labels.kept().chain(of_sources).chain(models) {
            self.names.insert(attribute);
            self.servers_own.push((label.to_owned(), attribute));
        }
        self.names.retain(|name| !UNMERGEABLE.contains(name));
    }

    fn has(&self, glob: &str) -> bool {
        let glob = WildMatch::new(glob);
        self.names.iter().any(|name| glob.matches(name))
    }

    /// `globs` are all those of the setting.
    fn advice(&self, glob: &str, globs: &[String]) -> Option<String> {
        if UNMERGEABLE.contains(&glob) {
            return Some("its series do not add up to anything, so it is kept".to_owned());
        }
        let pattern = WildMatch::new(glob);
        let own = self.servers_own.iter().find(|(own, name)| {
            // A passed-through series keeps the server's label, so a list may rightly have both.
            (pattern.matches(own) || pattern.matches(&own.replace(':', "_"))) && !matches_any(globs, name)
        });
        if let Some((own, name)) = own {
            return Some(format!("use infertap's names, not the server's: `{own}` goes out as `{name}`"));
        }
        let is_translated = |name: &str| {
            let translated = name.replace('.', "_");
            pattern.matches(&translated) || glob.starts_with(&translated)
        };
        if let Some(name) = self.names.iter().filter(|name| is_translated(name)).max_by_key(|name| name.len())
        {
            return Some(format!("use the names with dots, not Prometheus's: such as `{name}`"));
        }
        let is_certain = glob.contains(':') || PORTABLE.iter().any(|start| glob.starts_with(start));
        is_certain.then(|| match nearest(glob, self.names.iter().copied()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "docs/metrics.md lists the names".to_owned(),
        })
    }
}
