//! The manual's tables of metrics and of support. `INFERTAP_BLESS=1` rewrites them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::*;
use crate::schema::version::Release;
use crate::schema::{Exposure, Recipe, Rule, Schema, Take};

const MARK: &str =
    "<!-- The tables below are generated: INFERTAP_BLESS=1 cargo test schema::tests::published -->\n";

fn assert_current(path: &str, tables: &str) {
    let found = fs::read_to_string(in_project(path)).unwrap();
    let wanted = format!("{}{MARK}{tables}", found.split_once(MARK).unwrap().0);
    if std::env::var_os("INFERTAP_BLESS").is_some() {
        fs::write(in_project(path), wanted).unwrap();
    } else {
        assert!(found == wanted, "{path} is stale; run this test with INFERTAP_BLESS=1");
    }
}

fn table(heading: &str, columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: String = rows.into_iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    format!("\n{heading}\n\n| {} |\n|{}\n{rows}", columns.join(" | "), "---|".repeat(columns.len()))
}

fn code(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect::<Vec<_>>().join(", ")
}

fn owner(metric: &str) -> Option<&'static str> {
    catalog().get(metric.split('.').next()?).map(|schema| schema.server.as_str())
}

/// The schemas that map something, which a router's does not.
fn servers() -> impl Iterator<Item = &'static Schema> {
    catalog().schemas().iter().map(|schema| &**schema).filter(|schema| !schema.metrics.is_empty())
}

fn titles() -> Vec<&'static str> {
    servers().map(|schema| schema.facts.title.as_str()).collect()
}

/// The rules of each metric that only this server has, or of each that servers share.
fn metrics_of(server: Option<&str>) -> BTreeMap<&'static str, Vec<&'static Rule>> {
    let mut metrics: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let rules = catalog().schemas().iter().flat_map(|schema| &schema.metrics);
    for rule in rules.filter(|rule| owner(&rule.metric.name) == server) {
        metrics.entry(rule.metric.name.as_str()).or_default().push(rule);
    }
    metrics
}

fn reference(heading: &str, server: Option<&str>) -> Option<String> {
    let metrics = Some(metrics_of(server)).filter(|metrics| !metrics.is_empty())?;
    let rows = metrics.into_iter().map(|(name, rules)| {
        let mut attributes = BTreeSet::new();
        for rule in &rules {
            attributes.extend(rule.attributes.iter().map(|pair| pair.0));
            for source in &rule.sources {
                attributes.extend(source.labels.kept().map(|(_, attribute)| attribute));
                if source.take == Take::Quantiles {
                    attributes.extend([crate::model::names::QUANTILE]);
                }
            }
        }
        let Rule { metric, group, .. } = rules[0];
        let (kind, about) = (metric.kind.as_str().to_owned(), metric.description.clone());
        vec![code([name]), kind, code([&metric.unit]), group.clone(), code(attributes), about]
    });
    Some(table(
        &format!("## {heading}"),
        &["Name", "Kind", "Unit", "Group", "Own attributes", "Meaning"],
        rows,
    ))
}

#[test]
fn the_metrics_reference_is_current() {
    let own = catalog()
        .schemas()
        .iter()
        .map(|schema| reference(&format!("Only {}", schema.facts.title), Some(&schema.server)));
    let tables: String = [reference("Shared metrics", None)].into_iter().chain(own).flatten().collect();
    assert_current("docs/metrics.md", &tables);
}

/// `0.9.2 to 0.11.2` or `from 0.12.0`.
fn span(schema: &Schema, first: Release, last: Release) -> String {
    let releases = &schema.facts.releases;
    match (last >= releases.newest(), first) {
        (true, 0) => "all".to_owned(),
        (true, _) => format!("from {}", releases.written(first)),
        (false, _) if first == last => releases.written(first).to_owned(),
        (false, _) => format!("{} to {}", releases.written(first), releases.written(last)),
    }
}

/// A counter with a remainder, such as vLLM's failures with its aborts, is partly derived.
fn source_of(schema: &Schema, metric: &str, is_derived: bool) -> &'static str {
    let rules = schema.metrics.iter().filter(|rule| rule.metric.name == metric);
    if is_derived {
        "derived"
    } else if rules.flat_map(|rule| &rule.recipes).any(|recipe| matches!(recipe, Recipe::Remainder(_))) {
        "server and derived"
    } else {
        "server"
    }
}

/// For each release, each metric's origin and what it needs.
fn origins(schema: &Schema) -> Vec<BTreeMap<&str, (&'static str, String)>> {
    let of_release = |release| {
        let outputs = Exposure::of(schema, release, None).unwrap().outputs().into_iter();
        outputs.map(move |output| {
            (output.name, (source_of(schema, output.name, output.derived), output.needs.join("; or ")))
        })
    };
    (0..=schema.facts.releases.newest()).map(|release| of_release(release).collect()).collect()
}

fn support(schema: &Schema) -> String {
    let (facts, origins) = (&schema.facts, origins(schema));
    let mut rows = Vec::new();
    for metric in metrics_of(None).keys() {
        let cells: Vec<_> = origins.iter().map(|outputs| outputs.get(metric)).zip(0..).collect();
        for run in cells.chunk_by(|a, b| a.0 == b.0) {
            if let (Some((origin, needs)), first) = run[0] {
                let releases = span(schema, first, run[run.len() - 1].1);
                rows.push(vec![code([metric]), releases, (*origin).to_owned(), needs.clone()]);
            }
        }
    }
    let heading = format!("## {}\n\n### Shared metrics on {0}", facts.title);
    let metrics = table(&heading, &["Metric", "Releases", "Source", "Needs"], rows);
    let rows = facts.families.iter().map(|family| {
        let gives = |rule: &&Rule| rule.sources.iter().any(|source| *source.family == *family.name);
        let outputs: BTreeSet<_> =
            schema.metrics.iter().filter(gives).map(|rule| &rule.metric.name).collect();
        let mut releases = span(schema, family.life.since, family.life.until - 1);
        for (stage, since) in [("deprecated", family.deprecated), ("hidden", family.hidden)] {
            releases.extend(since.map(|since| format!("; {stage} in {}", facts.releases.name(since))));
        }
        let has = |at: usize| {
            facts
                .releases
                .all()
                .any(|release| facts.variants[at].life.contains(release) && family.exists(release, at))
        };
        let (own, packaged): (Vec<_>, Vec<_>) =
            (0..facts.variants.len()).partition(|at| facts.variants[*at].prefix.is_none());
        if facts.variants.len() > 1 {
            let among = if own.iter().any(|at| has(*at)) { own } else { packaged };
            let names: Vec<_> =
                among.into_iter().filter(|at| has(*at)).map(|at| &*facts.variants[at].name).collect();
            releases += &format!(" ({})", names.join(", "));
        }
        let needs = family.needs.as_deref().unwrap_or_default().to_owned();
        vec![code([family.full_name(&facts.prefixes[0])]), releases, needs, code(outputs)]
    });
    metrics
        + &table(
            &format!("### Families of {}", facts.title),
            &["Family", "Releases", "Needs", "Becomes"],
            rows,
        )
}

#[test]
fn the_support_tables_are_current() {
    let newest: Vec<_> = servers().map(|schema| origins(schema).pop().unwrap()).collect();
    let rows = metrics_of(None).into_keys().map(|metric| {
        let cells = newest.iter().map(|outputs| match outputs.get(metric) {
            Some((origin, needs)) => format!("{origin}{}", if needs.is_empty() { "" } else { " †" }),
            None => String::new(),
        });
        [code([metric])].into_iter().chain(cells).collect()
    });
    let overview = table("## The newest releases", &[vec!["Metric"], titles()].concat(), rows);
    let details: String = servers().map(support).collect();
    assert_current("docs/support.md", &(overview + &details));
}
