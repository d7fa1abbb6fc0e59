//! Gathers the rules and the notes, and writes them as a rule file for Prometheus or vmalert.

use std::collections::{BTreeMap, BTreeSet};

use super::promql::{Relabelled, expression, indented, quoted};
use super::rebuild::{Rebuilt, Verdict};
use crate::model::text::Printable;

const INTRODUCTION: &str = "\
# Recording rules that rebuild servers' own metric names from infertap's. Made by `infertap migrate`.
# They read classic histograms: a job that scrapes native ones needs always_scrape_classic_histograms: true.
";

#[derive(Default)]
pub struct RuleFile {
    job: Option<String>,
    /// By the name that they record. Several servers may have one name.
    rules: BTreeMap<String, Vec<Relabelled>>,
    /// The names that each note is about.
    notes: BTreeMap<(Verdict, String), BTreeSet<String>>,
}

impl RuleFile {
    pub fn new(job: Option<String>) -> Self {
        Self { job, ..Self::default() }
    }

    pub fn add(&mut self, rebuilt: Rebuilt) {
        for (name, series) in rebuilt.series {
            let parts = self.rules.entry(name).or_default();
            if !parts.contains(&series) {
                parts.push(series);
            }
        }
        for (verdict, name, text) in rebuilt.notes {
            self.notes.entry((verdict, text)).or_default().insert(name);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.notes.is_empty()
    }

    /// A line for each note, the gravest first.
    pub fn notes(&self) -> impl Iterator<Item = (Verdict, String)> {
        self.notes.iter().map(|((verdict, text), names)| {
            let heading = match verdict {
                Verdict::Lost => "cannot be rebuilt",
                Verdict::NeedsSetting => "needs a setting",
                Verdict::Differs => "differs",
                Verdict::Present => "needs no rule",
            };
            let names = names.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            (*verdict, Printable(&format!("{heading}: {names}: {text}")).to_string())
        })
    }

    pub fn text(&self) -> String {
        let mut text = INTRODUCTION.to_owned();
        text.extend(self.notes().map(|(_, note)| format!("#\n# {note}\n")));
        if self.rules.is_empty() {
            return text + "groups: []\n";
        }
        text += "groups:\n  - name: infertap-migrate\n    rules:\n";
        for (name, parts) in &self.rules {
            text +=
                &format!("      - record: {name}\n        expr: |-\n{}\n", indented(&expression(parts), 10));
            if let Some(job) = &self.job {
                text += &format!("        labels: {{job: {}}}\n", quoted(job));
            }
        }
        text
    }
}
