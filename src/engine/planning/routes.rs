//! Decides, for each family on a page, which output metrics it feeds.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::engine::options::Policy;
use crate::model::translation::Naming;
use crate::model::{Attributes, Descriptor, Kind, names};
use crate::prom::{Family, Inventory, Type};
use crate::schema::{Correction, Recipe, Recognition, Rule, Schema, Source, Take};

const RUNTIME_GROUP: &str = "runtime";
/// A refined histogram holds about as much memory as this many other series.
pub const REFINED_WEIGHT: usize = 4;
const MAX_DESCRIPTION_CHARS: usize = 200;
/// OpenTelemetry's limit on a metric's name.
const MAX_NAME_BYTES: usize = 255;

pub enum Route<'a> {
    Mapped {
        schema: &'a Schema,
        rule: &'a Rule,
        source: &'a Source,
        rank: u32,
        scale: f64,
        exported: bool,
        /// A refined histogram may be composed from it.
        composes: bool,
    },
    /// An unmapped family, with every label kept. A summary's quantiles go to a gauge of their own.
    PassThrough { metric: Arc<Descriptor>, quantiles: Option<Arc<Descriptor>> },
}

impl Route<'_> {
    pub fn is_refined(&self, policy: &Policy) -> bool {
        let (metric, exported) = match self {
            Self::Mapped { rule, exported, .. } => (&rule.metric, *exported),
            Self::PassThrough { metric, .. } => (metric, true),
        };
        exported && metric.kind == Kind::Histogram && policy.refines(&metric.name)
    }

    /// What each series on this route takes of `limits.max_series`, at the least.
    pub fn weight(&self, policy: &Policy) -> usize {
        let composes = matches!(self, Self::Mapped { composes: true, .. });
        if composes || self.is_refined(policy) { REFINED_WEIGHT } else { 1 }
    }
}

/// The routes of each of the page's families, in the page's order.
pub fn routes<'a>(page: &Inventory, recognition: &'a Recognition, policy: &Policy) -> Vec<Vec<Route<'a>>> {
    let needed: HashSet<&str> =
        recognition.parts().flat_map(|(schema, _)| needed_inputs(schema, policy)).collect();
    let recipes = recognition.rules().flat_map(Rule::compositions);
    let first_inputs: HashSet<&str> = recipes.filter_map(|recipe| recipe.inputs().first().copied()).collect();
    let by_key = candidates(page, recognition);
    let mut taken: HashSet<String> = recognition.rules().map(|rule| rule.metric.name.clone()).collect();
    let mut stored: HashSet<String> =
        recognition.rules().map(|rule| Naming::Underscores.stored_series(&rule.metric)).collect();
    let route_family = |family: &Family| {
        let mut routes = Vec::new();
        let mut known = false;
        let mut wanted = false;
        for &Candidate { schema, part, rule, source, rank } in by_key.get(&family.key).into_iter().flatten() {
            if !fits(family, rule, source) {
                continue;
            }
            let Some(scale) = part.scale(source, page) else { continue };
            let exported = !rule.is_sign() && policy.wants(&rule.metric.name, &rule.group);
            known |= !rule.is_sign();
            wanted |= exported;
            if exported || needed.contains(rule.metric.name.as_str()) {
                let composes = first_inputs.contains(rule.metric.name.as_str());
                routes.push(Route::Mapped { schema, rule, source, rank, scale, exported, composes });
            }
        }
        let is_runtime = policy.catalog.is_runtime(&family.key);
        let name = legal_name(family, recognition, is_runtime);
        let keeps_old_name = policy.metrics.old_names
            && recognition.old_naming.as_ref().is_none_or(|old| !old.was_mapped(&family.key))
            && !by_key.get(&family.key).into_iter().flatten().any(|mapped| mapped.rule.metric.name == name);
        if (!known || keeps_old_name) && family.kind != Type::GaugeHistogram {
            let name = free_name(name, family, &mut taken, &mut stored);
            let passes = if is_runtime {
                policy.wants(&name, RUNTIME_GROUP)
            } else {
                policy.keeps_unmapped() && policy.wants(&name, "")
            };
            if passes {
                wanted = true;
                routes.push(pass_through(name, family));
            }
        }
        if wanted && policy.metrics.native_names {
            let name = match &family.first {
                // A counter's samples have the `_total` that its family may lack.
                Some(sample) if family.kind == Type::Counter => sample.name,
                _ => family.name,
            };
            if !is_the_sidecars(name) && taken.insert(name.to_owned()) {
                routes.push(pass_through(name.to_owned(), family));
            }
        }
        routes
    };
    page.families.iter().map(route_family).collect()
}

/// A source that may map a family.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    schema: &'a Schema,
    part: &'a Recognition,
    rule: &'a Rule,
    source: &'a Source,
    rank: u32,
}

/// The sources of the page's schemas, by their family's canonical name. So that nothing counts twice, a
/// schema leaves alone the families that an earlier one maps, and the metrics that those give on this page.
fn candidates<'a>(page: &Inventory, recognition: &'a Recognition) -> HashMap<String, Vec<Candidate<'a>>> {
    let mut by_key: HashMap<String, Vec<Candidate>> = HashMap::default();
    for (schema, part) in recognition.parts() {
        let given: HashSet<(&str, &Attributes)> = by_key
            .iter()
            .filter(|(key, _)| page.get(key).is_some())
            .flat_map(|(_, earlier)| earlier)
            .map(|earlier| (earlier.rule.metric.name.as_str(), &earlier.rule.attributes))
            .collect();
        for rule in
            schema.metrics.iter().filter(|rule| !given.contains(&(&rule.metric.name, &rule.attributes)))
        {
            for (source, rank) in rule.ranked_sources() {
                let others = by_key.entry(part.key(source)).or_default();
                if others.iter().all(|other| other.schema.server == schema.server) {
                    others.push(Candidate { schema, part, rule, source, rank });
                }
            }
        }
    }
    // A stall sign is only read, so it takes no family from another schema.
    for (schema, part) in recognition.parts() {
        for rule in &schema.sign_rules {
            for (source, rank) in rule.ranked_sources() {
                by_key.entry(part.key(source)).or_default().push(Candidate {
                    schema,
                    part,
                    rule,
                    source,
                    rank,
                });
            }
        }
    }
    by_key
}

/// The metrics that wanted ones are composed from.
fn needed_inputs<'a>(schema: &'a Schema, policy: &Policy) -> HashSet<&'a str> {
    // A drain waits for these, whatever is exported.
    let mut needed = HashSet::from_iter([names::RUNNING, names::WAITING]);
    for rule in schema.metrics.iter().filter(|rule| policy.wants(&rule.metric.name, &rule.group)) {
        needed.extend(rule.recipes.iter().flat_map(Recipe::inputs));
        for (metric, gauge) in names::SATURATION {
            if rule.metric.name == metric {
                needed.insert(gauge);
            }
        }
        if rule.sources.iter().any(|source| source.correction == Some(Correction::ZeroForOneToken)) {
            needed.insert(names::OUTPUT_TOKENS);
        }
        if rule.metric.name == names::STALL_TIME {
            needed.extend(schema.stall.all());
        }
        if rule.metric.name == names::TTFT {
            needed.extend([names::TOKENS, names::FINISHED]);
        }
    }
    needed
}

fn fits(family: &Family, rule: &Rule, source: &Source) -> bool {
    let is_distribution = matches!(family.kind, Type::Histogram | Type::Summary);
    match source.take {
        Take::Whole => is_distribution == (rule.metric.kind == Kind::Histogram),
        Take::Sum | Take::Count | Take::Quantiles => is_distribution,
        Take::LabelProduct(_) | Take::LabelItems(_) => !is_distribution,
    }
}

pub fn kind_of(family: &Family) -> Kind {
    match family.kind {
        Type::Counter => Kind::Counter,
        Type::Histogram | Type::Summary => Kind::Histogram,
        Type::Gauge | Type::Info | Type::GaugeHistogram => Kind::Gauge,
    }
}

pub fn legal_name(family: &Family, recognition: &Recognition, is_runtime: bool) -> String {
    let own = match family.kind {
        Type::Counter => family.name.strip_suffix("_total").unwrap_or(family.name),
        _ => family.name,
    };
    let name = match &recognition.old_naming {
        Some(old) if !is_runtime => {
            let own = own.replace(':', "_");
            let prefixes = [old.prefix.clone(), format!("{}_", old.server)];
            let bare = prefixes
                .iter()
                .filter(|prefix| !prefix.is_empty())
                .find_map(|prefix| own.strip_prefix(prefix));
            format!("{}.{}", old.server, bare.unwrap_or(&own))
        }
        _ => own.replace(':', "."),
    };
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-/".contains(c), "_");
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic()) && !is_the_sidecars(&name);
    let mut name = if is_plain { name } else { format!("unmapped.{name}") };
    name.truncate(MAX_NAME_BYTES - ".histogram.quantile".len());
    name
}

/// A server must not be able to forge the sidecar's own metrics, however a backend spells them.
fn is_the_sidecars(name: &str) -> bool {
    name.strip_prefix("infertap").is_some_and(|rest| rest.starts_with(['.', '_', ':']))
}

/// One name has one meaning, so a family gets its kind added if its name is in use: as it is, or as a backend
/// stores it.
fn free_name(
    name: String,
    family: &Family,
    taken: &mut HashSet<String>,
    stored: &mut HashSet<String>,
) -> String {
    let kind = kind_of(family);
    let metric = Descriptor { name, kind, unit: unit_of(family).into(), description: String::new() };
    let is_free =
        taken.insert(metric.name.clone()) && stored.insert(Naming::Underscores.stored_series(&metric));
    if is_free { metric.name } else { format!("{}.{}", metric.name, kind.as_str()) }
}

fn unit_of(family: &Family) -> &'static str {
    let units = [("_seconds", "s"), ("_bytes", "By"), ("_ms", "ms"), ("_milliseconds", "ms"), ("_us", "us")];
    units.iter().find(|unit| family.key.ends_with(unit.0)).map_or("", |unit| unit.1)
}

fn pass_through(name: String, family: &Family) -> Route<'static> {
    let unit = unit_of(family);
    let description: String = family.help().chars().take(MAX_DESCRIPTION_CHARS).collect();
    let describe =
        |name, kind| Arc::new(Descriptor { name, kind, unit: unit.into(), description: description.clone() });
    let quantiles = (family.kind == Type::Summary).then(|| describe(format!("{name}.quantile"), Kind::Gauge));
    Route::PassThrough { metric: describe(name, kind_of(family)), quantiles }
}
