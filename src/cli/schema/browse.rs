//! `list`, `show` and `diff`: what the schemas say, without a server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::answer::{Answer, FORMAT};
use super::text::Text;
use crate::cli::support::Failure;
use crate::schema::{Catalog, Drift, Exposure, Schema, Version};

pub fn list(catalog: &Catalog) -> Answer {
    let mut servers = Vec::new();
    let mut rows = Vec::new();
    for schema in catalog.schemas() {
        let facts = &schema.facts;
        let releases = &facts.releases;
        let variants: Vec<_> =
            facts.variants.iter().map(|variant| &*variant.name).filter(|name| !name.is_empty()).collect();
        let names: Vec<_> = releases.all().map(|release| releases.name(release)).collect();
        let aliases = releases.all().filter_map(|release| releases.written(release).split_once('/'));
        let mut row = facts.title.clone();
        if !names.is_empty() {
            row += &format!(" {} to {}", releases.written(0), releases.written(releases.newest()));
        }
        row += &format!(", {} families", facts.families.len());
        if !variants.is_empty() {
            row += &format!("; variants {}", variants.join(", "));
        }
        rows.push((schema.server.as_str(), row));
        servers.push(json!({
            "server": schema.server,
            "title": facts.title,
            "releases": names,
            "aliases": aliases.collect::<BTreeMap<_, _>>(),
            "variants": variants,
            "prefixes": facts.prefixes,
            "families": facts.families.len(),
        }));
    }
    let mut text = Text::default();
    text.table("Servers", rows);
    text.paragraph("A newer release uses the newest schema. Any other server's families pass through.");
    Answer { text, json: json!({"format": FORMAT, "servers": servers}), has_failed: false }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  infertap schema show vllm 0.11
  infertap schema show vllm 0.9.2 --variant V0
  infertap schema show triton 24.10 --json")]
pub struct Show {
    /// A server that `schema list` names
    server: String,
    /// Such as 0.11 or 0.10.2; for Triton, 2.51.0 or 24.10 [default: the newest]
    version: Option<String>,
    /// One of the variants that `schema list` names [default: the release's own default]
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
}

impl Show {
    pub fn answer(&self, catalog: &Catalog) -> Result<Answer, Failure> {
        let schema = catalog.named(&self.server).map_err(Failure::usage)?;
        let exposure = expose(schema, self.version.as_deref(), self.variant.as_deref())?;
        let families = exposure.families();
        let mut outputs = exposure.outputs();
        // What the server measures itself comes first.
        outputs.sort_by_key(|output| output.derived);
        let mut text = Text::default();
        text.line(&format!("{} {}", schema.facts.title, label(&exposure)));
        note_substitute_release(&mut text, &exposure, self.version.as_deref());
        let mut by_flag: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for family in &families {
            let note = if family.deprecated { " (deprecated)" } else { "" };
            let row = (family.name.as_str(), format!("{}{note}", family.metrics.join(", ")));
            by_flag.entry(family.needs).or_default().push(row);
        }
        for (flag, rows) in by_flag {
            let usual = || "Families by default, and the metrics that they become".to_owned();
            text.table(&flag.map_or_else(usual, |flag| format!("With {flag}")), rows);
        }
        let rows = outputs.iter().map(|output| {
            let derived = if output.derived { ", derived" } else { "" };
            let flagged = if output.needs.is_empty() { "" } else { ", behind a flag" };
            (output.name, format!("{} in {}{derived}{flagged}", output.kind.as_str(), output.unit))
        });
        text.table("Output metrics", rows);
        let head = joined(json!({"format": FORMAT, "server": schema.server}), describe(&exposure));
        let json = joined(head, json!({"families": families, "metrics": outputs}));
        Ok(Answer { text, json, has_failed: false })
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  infertap schema diff vllm 0.10.2 0.35.0
  infertap schema diff triton 24.10 2.60.0
  infertap schema diff vllm 0.8.5 0.11 --json | jq -e '.lost == []'")]
pub struct Diff {
    /// A server that `schema list` names
    server: String,
    /// The release that runs now
    from: String,
    /// The release to move to
    to: String,
    /// Compare this variant in both releases [default: each release's own default]
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
}

impl Diff {
    pub fn answer(&self, catalog: &Catalog) -> Result<Answer, Failure> {
        let schema = catalog.named(&self.server).map_err(Failure::usage)?;
        let from = expose(schema, Some(&self.from), self.variant.as_deref())?;
        let to = expose(schema, Some(&self.to), self.variant.as_deref())?;
        let drift = Drift::between(&from, &to);
        let mut text = Text::default();
        text.line(&format!("{} {} to {}", schema.facts.title, label(&from), label(&to)));
        note_substitute_release(&mut text, &from, Some(&self.from));
        note_substitute_release(&mut text, &to, Some(&self.to));
        let renames =
            drift.renamed.iter().map(|rename| (rename.from.as_str(), format!("-> {}", rename.to.join(", "))));
        text.table("Families renamed", renames);
        text.list("Families removed", &drift.removed);
        let flag = schema.facts.hidden_flag.as_deref().unwrap_or("a flag");
        text.list(&format!("Families hidden behind {flag}"), &drift.hidden);
        text.list("Families deprecated", &drift.deprecated);
        text.list("Families that change their unit, which infertap converts", &drift.rescaled);
        text.list("Families added", &drift.added);
        text.table("Output metrics gained", marking_flags(&drift.gained, &to));
        text.list("Output metrics that the server now measures itself", &drift.now_measured);
        text.list("Output metrics that are now derived", &drift.now_derived);
        text.table("Output metrics lost", marking_flags(&drift.lost, &from));
        if drift.lost.is_empty() {
            text.paragraph("No output metric is lost.");
        }
        let head =
            json!({"format": FORMAT, "server": schema.server, "from": describe(&from), "to": describe(&to)});
        Ok(Answer { text, json: joined(head, json!(drift)), has_failed: false })
    }
}

/// One object with the fields of both.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

/// Rows for these metrics, which say whether each needs a flag.
fn marking_flags<'a>(metrics: &[&str], exposure: &Exposure<'a>) -> Vec<(&'a str, String)> {
    let outputs = exposure.outputs().into_iter().filter(|output| metrics.contains(&output.name));
    let mark = |needs: &[&str]| if needs.is_empty() { "" } else { "behind a flag" }.to_owned();
    outputs.map(|output| (output.name, mark(&output.needs))).collect()
}

fn expose<'a>(
    schema: &'a Schema,
    version: Option<&str>,
    variant: Option<&str>,
) -> Result<Exposure<'a>, Failure> {
    let releases = &schema.facts.releases;
    let release = version.map_or(Ok(releases.newest()), |version| releases.resolve(version));
    Exposure::of(schema, release.map_err(Failure::usage)?, variant).map_err(Failure::usage)
}

/// `0.11.0 (V1)` or `2.51.0/24.10`.
fn label(exposure: &Exposure) -> String {
    let release = exposure.schema.facts.releases.written(exposure.release);
    exposure.variant().map_or_else(|| release.to_owned(), |variant| format!("{release} ({variant})"))
}

fn describe(exposure: &Exposure) -> Value {
    let version = Some(exposure.schema.facts.releases.name(exposure.release)).filter(|name| !name.is_empty());
    json!({"version": version, "variant": exposure.variant()})
}

fn note_substitute_release(text: &mut Text, exposure: &Exposure, typed: Option<&str>) {
    let releases = &exposure.schema.facts.releases;
    let unlisted = typed.filter(|typed| !releases.is_empty() && releases.exact(typed).is_err());
    if let Some(version) = unlisted.and_then(Version::parse) {
        let known = releases.name(exposure.release);
        text.line(&format!("{version} is not a release that the schema lists, so {known} stands for it."));
    }
}
