//! Checks that a schema knows the page, and which metrics the page lacks.

use std::collections::BTreeSet;

use super::diagnosis::{Status, Subject, abridged_list};
use crate::config::Target;
use crate::model::{Snapshot, names};
use crate::prom::canonical;
use crate::schema::{Recipe, Recognition, Schema, StatsState};

pub fn check(recognition: &Recognition, snapshot: &Snapshot, target: &Target, subject: &mut Subject) {
    let Recognition { schema, coverage, notices, .. } = recognition;
    subject.server = recognition.server().map(str::to_owned);
    subject.version = recognition.server_version().map(str::to_owned);
    subject.coverage = Some((**coverage).clone());
    let is_foreign =
        recognition.stats() != StatsState::Off && coverage.mapped.is_empty() && notices.is_empty();
    match recognition.server() {
        _ if is_foreign && target.server.is_some() => {
            let message = format!(
                "the page has nothing of the server that is set, but {}",
                abridged_list(&coverage.unmapped)
            );
            return subject.problem("server", message, "check the URL, or set server: auto");
        }
        _ if is_foreign => {
            let message =
                format!("no schema knows this page, which has {}", abridged_list(&coverage.unmapped));
            let remedy = "check the URL's port; for another kind of server, add a schema to schemas.dirs";
            return subject.problem("server", message, remedy);
        }
        Some(server) => {
            let version = recognition.server_version().unwrap_or("of unknown version");
            let role = recognition.roles.of_page.map(|role| format!(", in the role {}", role.as_str()));
            subject.ok("server", format!("{server} {version}{}", role.unwrap_or_default()));
        }
        None => {}
    }
    for notice in notices {
        subject.note("stats", "there is nothing on requests, tokens or latency here", notice);
    }
    let stats_on = notices.is_empty() && check_switches(recognition, snapshot, subject);
    if stats_on && let Some(schema) = schema {
        check_absent(recognition, snapshot, subject);
        check_synchronous(schema, snapshot, subject);
    }
    if !coverage.deprecated.is_empty() {
        let message = format!("deprecated by the server: {}", abridged_list(&coverage.deprecated));
        subject.note("deprecated", message, "move your own queries off these names; infertap's names stay");
    }
    if !recognition.undeclared_labels.is_empty() {
        let labels = abridged_list(&recognition.undeclared_labels);
        let message = format!("no schema declares these labels, so they are kept as attributes: {labels}");
        let remedy = "to merge their series, list them under `shares` or `copies` in a file in schemas.dirs";
        subject.note("labels", message, remedy);
    }
    if !coverage.unmapped.is_empty() {
        let message = format!("no shared name for: {}", abridged_list(&coverage.unmapped));
        subject.note(
            "unmapped",
            message,
            "metrics.unmapped keeps or drops them; a file in schemas.dirs can map them",
        );
    }
}

/// Whether the metric has the same name for every server. Dashboards are built on these.
pub fn is_portable(metric: &str) -> bool {
    metric.starts_with("gen_ai.") || metric.starts_with("inference.")
}

/// Returns whether a model's statistics come through.
fn check_switches(recognition: &Recognition, snapshot: &Snapshot, subject: &mut Subject) -> bool {
    match recognition.stats() {
        StatsState::Off => {
            let advice = recognition.stats_advice().collect::<Vec<_>>().join(" ");
            let remedy = format!("{advice} If it is still starting, wait until a model is loaded.");
            subject.problem("stats", "stats are off: the page has no model's metrics", remedy.trim_start());
            return false;
        }
        StatsState::PartlyOff => {
            for advice in recognition.stats_advice() {
                subject.problem("stats", "some stats are off", advice);
            }
            return false;
        }
        StatsState::On => {}
    }
    if !snapshot.points.iter().any(|point| is_portable(&point.metric.name)) {
        let remedy = "check that a model is loaded, and that metrics.groups, metrics.exclude and metrics.models let it through";
        subject.problem("models", "there is nothing to export on requests, tokens or latency", remedy);
        return false;
    }
    subject.ok("stats", "stats are on");
    for advice in &recognition.possible_switches {
        subject.note("stats", "more stats may be available", advice);
    }
    true
}

fn check_absent(recognition: &Recognition, snapshot: &Snapshot, subject: &mut Subject) {
    // The portable metrics that this family would feed, and that have no point.
    let emptied_by = |family: &str| {
        let key = canonical(family);
        let rules = recognition
            .parts()
            .flat_map(|(schema, part)| schema.metrics.iter().map(move |rule| (rule, part)));
        let fed = rules.filter(move |(rule, part)| rule.sources.iter().any(|source| part.key(source) == key));
        let metrics = fed.map(|(rule, _)| rule.metric.name.as_str());
        metrics.filter(|name| is_portable(name) && snapshot.named(name).next().is_none())
    };
    let missing = &recognition.coverage.missing;
    if !missing.is_empty() {
        let empty =
            Vec::from_iter(missing.iter().flat_map(|family| emptied_by(family)).collect::<BTreeSet<_>>());
        let (status, effect) = if empty.is_empty() {
            (Status::Note, String::new())
        } else {
            (Status::Problem, format!(", so there is no {}", abridged_list(&empty)))
        };
        let message = format!("this release should have {}{effect}", abridged_list(missing));
        let remedy = "send it a request, since some appear only then; check any filter in between, and the target's version";
        subject.add(status, "missing", message, remedy);
    }
    let mut lacking = Vec::from(names::REQUEST_LATENCIES);
    lacking.retain(|name| snapshot.named(name).next().is_none());
    if !lacking.is_empty() && !subject.has_problem() {
        let flags = recognition.coverage.behind_flag.iter();
        let helpful = flags.filter(|(family, _)| emptied_by(family).any(|metric| lacking.contains(&metric)));
        let flags = Vec::from_iter(helpful.map(|(_, flag)| flag.as_str()).collect::<BTreeSet<_>>());
        let remedy = if !lacking.iter().any(|metric| recognition.can_give(metric)) {
            "this server does not measure them, so time requests at the client or a gateway".into()
        } else if flags.is_empty() {
            "some servers show them after a request, and old ones never: see infertap schema show".into()
        } else {
            format!("the server gives more with {}", flags.join("; or with "))
        };
        subject.note("latencies", format!("there is no {}", abridged_list(&lacking)), remedy);
    }
}

fn check_synchronous(schema: &Schema, snapshot: &Snapshot, subject: &mut Subject) {
    let recipes = schema.metrics.iter().filter(|rule| rule.metric.name == names::DURATION);
    let time = recipes.flat_map(|rule| &rule.recipes).find_map(|recipe| match recipe {
        Recipe::Mean { time, synchronous_only: true, .. } => Some(time),
        _ => None,
    });
    let Some(time) = time else { return };
    let models = |metric| snapshot.named(metric).filter_map(|point| point.attributes.get(names::MODEL));
    let served: BTreeSet<_> = models(names::DURATION).collect();
    let lacking =
        Vec::from_iter(models(time).filter(|model| !served.contains(model)).collect::<BTreeSet<_>>());
    if !lacking.is_empty() {
        let message = format!(
            "there is no {} for {}: the server stops its clock when an asynchronous model accepts a request, \
             and the page does not tell which models are",
            names::DURATION,
            abridged_list(&lacking)
        );
        let remedy =
            "list in metrics.synchronous_models those that answer before they return; never a vLLM backend";
        subject.note("synchronous_models", message, remedy);
    }
}
