//! The schemas against the tables of what each server exposes, which were read from the servers' sources.

use std::collections::BTreeMap;

use super::pages::{Contents, family};
use super::*;
use crate::prom::canonical;
use crate::schema::facts::Family;
use crate::schema::version::Release;
use crate::schema::{Schema, Take};

type Row = BTreeMap<String, String>;

fn table(name: &str) -> Vec<Row> {
    let text = std::fs::read_to_string(shared(&format!("facts/{name}.tsv"))).unwrap();
    let mut lines = text.lines().map(|line| line.split('\t').map(str::to_owned));
    let header = lines.next().unwrap();
    lines.map(|cells| header.clone().zip(cells).collect()).collect()
}

/// The row's family, once its type, unit and description have been checked.
#[track_caller]
fn checked<'a>(schema: &'a Schema, row: &Row) -> &'a Family {
    let (name, facts) = (&row["name"], &schema.facts);
    let at = facts.position(&canonical(&facts.prefixes[0]), &canonical(name));
    let family = &facts.families[at.unwrap_or_else(|| panic!("{name} is not described"))];
    assert_eq!((&family.full_name(&facts.prefixes[0]), family.kind.as_str()), (name, &*row["type"]));
    let sources =
        schema.metrics.iter().flat_map(|rule| rule.sources.iter().map(move |source| (rule, source)));
    let own: Vec<_> = sources.filter(|(_, source)| *source.family == *family.name).collect();
    assert!(!own.is_empty(), "{name} is not mapped");
    for (rule, source) in own {
        assert_ne!(rule.metric.description.to_lowercase(), row["meaning"].to_lowercase(), "{name}");
        if source.select.is_empty() && matches!(source.take, Take::Whole | Take::Sum | Take::Quantiles) {
            let (unit, scale) = base_unit(&row["unit"]);
            let is_count = |unit: &str| unit == "1" || unit.starts_with('{');
            let fits = unit.map_or(is_count(&rule.metric.unit), |unit| unit == rule.metric.unit);
            assert!(fits && scale == source.scale.abs(), "{name}: {} by {}", rule.metric.unit, source.scale);
        }
    }
    family
}

/// The unit and factor for what a table says; no unit for a plain count, whose annotation is ours to choose.
fn base_unit(written: &str) -> (Option<&str>, f64) {
    match written.split(' ').next().unwrap() {
        "us" => (Some("s"), 1e-6),
        "ms" => (Some("s"), 1e-3),
        "percent" => (Some("1"), 0.01),
        "ratio" => (Some("1"), 1.0),
        "tokens" | "{token}" => (Some("{token}"), 1.0),
        "s/MiBy" => (Some("s/By"), 1.0 / 1_048_576.0),
        unit @ ("s" | "By" | "W" | "J" | "{token}/s") => (Some(unit), 1.0),
        _ => (None, 1.0),
    }
}

fn release(schema: &Schema, cell: &str) -> Option<Release> {
    let first = cell.split(' ').next().filter(|first| !first.is_empty())?;
    Some(schema.facts.releases.exact(first).unwrap())
}

/// Whether the table has the family on this variant in this release.
fn vllm_has(row: &Row, variant: &str, release: &str) -> bool {
    let at_least = |cell: &str| !cell.is_empty() && version(cell) <= version(release);
    if variant == "Rust" {
        return at_least(&row["rust_frontend_since"]) && !at_least(&row["removed_in"]);
    }
    let span = row["engine"].split("; ").find_map(|span| span.strip_prefix(variant)?.split_once('-'));
    span.is_some_and(|(first, last)| at_least(first) && version(release) <= version(last))
        || (row["engine"].starts_with("API server") && at_least(&row["first_version"]))
}

/// Each of vLLM's own variants, with each release that has it.
fn vllm_builds(schema: &Schema) -> impl Iterator<Item = (usize, &str, Release, &str)> {
    let own = schema.facts.variants.iter().enumerate().filter(|(_, variant)| variant.prefix.is_none());
    own.flat_map(|(at, variant)| {
        let releases = &schema.facts.releases;
        let alive = releases.all().filter(|release| variant.life.contains(*release));
        alive.map(move |release| (at, variant.name.as_str(), release, releases.name(release)))
    })
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_facts_on_vllm_are_in_the_schema() {
    let (schema, rows) = (catalog().get("vllm").unwrap(), table("vllm-metrics"));
    let mut wrong = Vec::new();
    for row in &rows {
        let (family, name) = (checked(schema, row), &row["name"]);
        let stages = ["deprecated_in", "hidden_in"].map(|column| release(schema, &row[column]));
        assert_eq!([family.deprecated, family.hidden], stages, "{name}");
        let heirs: Vec<_> = family.replaced_by.iter().map(|heir| format!("vllm:{heir}")).collect();
        assert_eq!(heirs.join(" "), row["replaced_by"], "{name}");
        let is_default =
            ["default", "always", "appears", "never"].iter().any(|start| row["condition"].starts_with(start));
        assert_eq!(family.needs.is_none(), is_default, "{name}");
        let differs = |build: &(usize, &str, Release, &str)| {
            family.exists(build.2, build.0) != vllm_has(row, build.1, build.3)
        };
        wrong.extend(vllm_builds(schema).find(differs).map(|build| (name, build.1, build.3)));
    }
    assert_eq!(wrong, []);
    let of_nim = ["request_finish_total", "request_failure_total", "num_request_max"];
    assert_eq!(schema.facts.families.len(), rows.len() + of_nim.len());
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_facts_on_each_vllm_release_make_a_page_that_is_recognised() {
    let (schema, rows) = (catalog().get("vllm").unwrap(), table("vllm-metrics"));
    let changes = table("vllm-cache-config-labels");
    for (_, variant, _, release) in vllm_builds(schema) {
        let reached = |cell: &str| !cell.is_empty() && version(cell) <= version(release);
        let mut settings = Vec::new();
        for change in changes.iter().filter(|change| reached(&change["version"])) {
            settings.extend(change["class_fields_added"].split(',').filter(|name| !name.is_empty()));
            settings.retain(|name| !change["class_fields_removed"].split(',').any(|gone| gone == *name));
        }
        let is_shown = |row: &&Row| {
            ["default", "always"].iter().any(|start| row["condition"].starts_with(start))
                && vllm_has(row, variant, release)
                && !reached(&row["hidden_in"])
        };
        let mut page = String::new();
        for row in rows.iter().filter(is_shown) {
            let is_config = row["name"] == "vllm:cache_config_info";
            let mut labels = if is_config { settings.clone() } else { vec!["model_name"] };
            labels.extend(
                (variant != "V0" && reached(if is_config { "0.9.0" } else { "0.8.3" })).then_some("engine"),
            );
            let labels: Vec<_> = labels.iter().map(|label| format!("{label}=\"16\"")).collect();
            page += &family(&row["name"], &labels.join(","), Contents::Gauge(1.0));
        }
        let found = recognise(&page);
        let build = format!("{variant} {release}, taken for {:?} {:?}", found.variant, found.version);
        assert!(admits(&found, release) && found.variant.as_deref() == Some(variant), "{build}");
        assert_eq!(found.coverage.missing, [""; 0], "{build}");
    }
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_facts_on_triton_and_jetstream_are_in_the_schemas() {
    for server in ["triton", "jetstream"] {
        let schema = catalog().get(server).unwrap();
        let mut rows = table(&format!("{server}-metrics"));
        rows.retain(|row| row["condition"] != "prometheus_client default");
        for row in &rows {
            let (family, fate) = (checked(schema, row), &row["removed_or_renamed"]);
            // JetStream's first family is ten days older than its first release.
            let since = schema.facts.releases.exact(&row["first_version"].replace("05-10", "05-20"));
            let is_gone =
                ["gone", "split", "became", "merged", "replaced"].iter().any(|start| fate.starts_with(start));
            let gone = fate.split(' ').find(|word| is_gone && Version::parse(word).is_some());
            let until = gone.and_then(|gone| release(schema, gone)).unwrap_or(Release::MAX);
            assert_eq!((Ok(family.life.since), family.life.until), (since, until), "{}", row["name"]);
        }
        assert_eq!(schema.facts.families.len(), rows.len());
    }
    let releases = &catalog().get("triton").unwrap().facts.releases;
    for row in table("triton-releases") {
        let name = releases.name(releases.exact(&row["container"]).unwrap());
        assert_eq!(version(name), version(&row["version"]), "{}", row["container"]);
    }
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_facts_on_sglang_agree_with_the_families_that_it_maps() {
    let schema = catalog().get("sglang").unwrap();
    let mut rows = table("other-servers");
    rows.retain(|row| row["server"] == "sglang" && catalog().knows(&canonical(&row["name"])));
    assert!(rows.len() >= 17, "{}", rows.len());
    for row in &rows {
        let family = checked(schema, row);
        for seen in row["versions"].trim_start_matches("seen in ").split(", ") {
            assert!(family.life.contains(release(schema, seen).unwrap()), "{} in {seen}", row["name"]);
        }
    }
}
