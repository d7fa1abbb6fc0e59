//! Undoes a family's mapping: its name, unit, labels and buckets. What cannot be undone gets a note.

use std::collections::BTreeSet;

use super::families::{Wanted, created_name};
use super::mentions::Mentions;
use super::outlets::{Export, Outlet, mappings, rivals, suffix};
use super::promql::{Relabelled, numbers, quoted, selector};
use crate::engine::{Buckets, scaled};
use crate::model::translation::{Naming, sanitise};
use crate::model::{Descriptor, names};
use crate::prom::Part;
use crate::schema::{Correction, FamilyType, Rule, Source};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Lost,
    NeedsSetting,
    Differs,
    /// The backend has the name without a rule.
    Present,
}

#[derive(Default)]
pub struct Rebuilt {
    /// Each series' name, with one of the expressions that together give it.
    pub series: Vec<(String, Relabelled)>,
    /// Each with the name that it is about.
    pub notes: BTreeSet<(Verdict, String, String)>,
}

/// `mentions` narrows the notes to the series and labels that the user's files have.
pub fn rebuild(wanted: &Wanted, export: &Export, mentions: Option<&Mentions>) -> Rebuilt {
    let mut rebuilder = Rebuilder { wanted, export, mentions, rebuilt: Rebuilt::default() };
    let parts: &[Part] = match wanted.kind {
        FamilyType::Counter | FamilyType::Gauge => &[Part::Value],
        FamilyType::Histogram => &[Part::Bucket, Part::Sum, Part::Count],
        FamilyType::Summary => &[Part::Quantile, Part::Sum, Part::Count],
    };
    for part in parts {
        rebuilder.add_part(*part);
    }
    let created = created_name(&wanted.name);
    if mentions.is_some_and(|mentions| mentions.words.contains(&created)) {
        rebuilder.rebuilt.notes.insert((
            Verdict::Lost,
            created,
            "start times are not stored as series".into(),
        ));
    }
    rebuilder.rebuilt
}

struct Rebuilder<'a> {
    wanted: &'a Wanted<'a>,
    export: &'a Export<'a>,
    mentions: Option<&'a Mentions>,
    rebuilt: Rebuilt,
}

impl Rebuilder<'_> {
    fn note(&mut self, verdict: Verdict, text: impl Into<String>) {
        self.rebuilt.notes.insert((verdict, self.wanted.name.clone(), text.into()));
    }

    /// A note on one kind of the family's series.
    fn note_part(&mut self, part: Part, verdict: Verdict, text: impl Into<String>) {
        let name = self.wanted.name.clone() + suffix(part);
        if self.is_mentioned(&name) || self.is_mentioned(&self.wanted.name) {
            self.rebuilt.notes.insert((verdict, name, text.into()));
        }
    }

    /// A family goes out under its own name only if some metric of ours is made from it.
    fn note_lost(&mut self, part: Part, cause: &str) {
        let policy = &self.export.policy;
        let ways =
            mappings(self.wanted).map(|(rule, _)| policy.changes_to_export(&rule.metric.name, &rule.group));
        let mut changes = ways.min_by_key(Vec::len).unwrap_or_default();
        changes.insert(0, "set metrics.native_names: true".to_owned());
        self.note_part(part, Verdict::Lost, format!("{cause}; to keep it whole, {}", changes.join(", and ")));
    }

    fn is_mentioned(&self, word: &str) -> bool {
        self.mentions.is_none_or(|mentions| {
            mentions.words.contains(word) || mentions.starts.iter().any(|start| word.starts_with(start))
        })
    }

    fn add_part(&mut self, part: Part) {
        let outlets = self.export.outlets(self.wanted, part);
        if outlets.is_empty() {
            let metrics: BTreeSet<_> = mappings(self.wanted).map(|(rule, _)| &*rule.metric.name).collect();
            let metrics =
                if metrics.is_empty() { "nothing".into() } else { Vec::from_iter(metrics).join(", ") };
            self.note_lost(part, &format!("of this, infertap keeps {metrics}"));
        }
        self.note_unselected(&outlets);
        for outlet in &outlets {
            if !outlet.changes.is_empty() {
                self.note(Verdict::NeedsSetting, outlet.changes.join(", and "));
            }
            if self.export.has_name(outlet, self.wanted, part) {
                self.note_present(outlet);
            } else if let Some(series) = self.series(outlet, part) {
                self.rebuilt.series.push((self.wanted.name.clone() + suffix(part), series));
            }
        }
    }

    /// A rule would read its own output, and stand beside the series that it copies.
    fn note_present(&mut self, outlet: &Outlet) {
        if outlet.mapping.is_some() {
            let model = sanitise(names::MODEL);
            self.note(Verdict::Differs, format!("infertap's metric has this name, and the model in {model}"));
        } else if outlet.changes.is_empty() {
            self.note(Verdict::Present, "exported under this name, with all its labels");
        }
        if self.wanted.scope.schema.facts.shares_page {
            self.note(
                Verdict::Differs,
                "on a page that it shares with vLLM or SGLang, vllm_ or sglang_ precedes it",
            );
        }
    }

    fn note_unselected(&mut self, outlets: &[Outlet]) {
        let selects =
            outlets.iter().filter_map(|outlet| outlet.mapping).flat_map(|(_, source)| &source.select);
        let choices: Vec<_> = selects.collect();
        // A choice of the absent label takes whatever older releases have, and so is meant to leave nothing out.
        if !choices.is_empty() && choices.iter().all(|(_, values)| !values.contains(&String::new())) {
            let choices = choices.iter().map(|(label, values)| format!("{label}={}", values.join("|")));
            let choices = choices.collect::<Vec<_>>().join(" or ");
            self.note(Verdict::Differs, format!("it has only the series with {choices}"));
        }
    }

    fn series(&mut self, outlet: &Outlet, part: Part) -> Option<Relabelled> {
        let (scale, offset) = outlet.mapping.map_or((1.0, 0.0), |(_, source)| (source.scale, source.offset));
        let mut matchers = outlet.mapping.map_or(Vec::new(), |(rule, _)| self.matchers(rule));
        let buckets = self.export.policy.buckets(&outlet.metric, self.export.layout);
        if !outlet.suffix(part).is_empty() && buckets == Buckets::Exponential {
            self.note(
                Verdict::NeedsSetting,
                "exponential buckets are not the server's; set histograms: explicit",
            );
        }
        let own_bounds =
            self.wanted.facts.and_then(|family| family.bounds(self.wanted.scope.release_or_newest()));
        if part == Part::Bucket {
            if scale != 1.0 && own_bounds.is_none() {
                self.note_lost(part, "its bounds are in another unit");
                return None;
            }
            let in_our_unit =
                own_bounds.map(|bounds| bounds.iter().map(|bound| scaled(*bound, scale)).collect());
            matchers.extend(self.bound_matcher(&outlet.metric, &buckets, in_our_unit));
        }
        let mut text = selector(&self.stored_names(&outlet.metric, outlet.suffix(part), part), &matchers);
        if offset != 0.0 {
            text = format!("({text} - {offset})");
        }
        if matches!(part, Part::Bucket | Part::Count) {
            text += &self.zeros(outlet).unwrap_or_default();
        } else if scale != 1.0 {
            text += &format!(" / {scale}");
        }
        let mut series = Relabelled::new(text);
        series.dropped.extend([names::PROVIDER, names::MODEL, names::ROLE].map(sanitise));
        match outlet.mapping {
            Some((rule, source)) => {
                self.restore_labels(&mut series, rule, source);
                self.note_differences(rule, source);
            }
            None if self.wanted.facts.is_none() => {
                self.note(Verdict::Differs, "no schema knows it, so the rule takes it to pass through");
            }
            None => {}
        }
        if part == Part::Bucket {
            restore_bounds(&mut series, own_bounds.unwrap_or_default(), scale);
        }
        Some(series)
    }

    /// Backends differ in where they put a `total` or `ratio` from within a name.
    fn stored_names(&self, metric: &Descriptor, ending: &str, part: Part) -> BTreeSet<String> {
        let names =
            [Naming::Prometheus, Naming::Underscores].map(|naming| naming.stored_name(metric) + ending);
        names.into_iter().filter(|name| *name != self.wanted.name.clone() + suffix(part)).collect()
    }

    /// What tells the rule's series from those of other servers, of other families and of our own deriving.
    fn matchers(&mut self, rule: &Rule) -> Vec<String> {
        let server = (names::PROVIDER, self.wanted.scope.schema.server.as_str());
        let measured =
            names::REQUEST_LATENCIES.contains(&&*rule.metric.name).then_some((names::SOURCE, "server"));
        let attributes = [server].into_iter().chain(rule.attributes.iter()).chain(measured);
        let matchers = attributes.map(|(key, value)| {
            self.require_attribute(key);
            format!("{}={}", sanitise(key), quoted(value))
        });
        matchers.collect()
    }

    fn require_attribute(&mut self, key: &str) {
        if self.export.policy.drops_attribute(key) {
            self.note(Verdict::NeedsSetting, format!("take {key} out of metrics.drop_attributes"));
        }
    }

    /// Keeps only the server's own bounds, where counts are exact, so that quantiles come out as they did.
    fn bound_matcher(
        &mut self,
        metric: &Descriptor,
        buckets: &Buckets,
        own: Option<Vec<f64>>,
    ) -> Option<String> {
        let name = &metric.name;
        let title = &self.wanted.scope.schema.facts.title;
        let other_bounds = format!("its bounds, and so its quantiles, are not {title}'s");
        let (verdict, text) = match (buckets, own) {
            (Buckets::Servers, _) => return None,
            (Buckets::Fixed(ours), _) if ours.is_empty() => {
                let change = format!("add {name} to metrics.include, and give it no empty metrics.buckets");
                (Verdict::NeedsSetting, format!("it has no bounds; {change}"))
            }
            (Buckets::Fixed(ours), Some(own)) if own.iter().any(|bound| !ours.contains(bound)) => {
                let change = format!("set metrics.buckets: {{{name}: {own:?}}}");
                (Verdict::NeedsSetting, format!("{other_bounds}; {change}"))
            }
            (_, Some(own)) => {
                return Some(format!("le=~`{}`", numbers(&[&own[..], &[f64::INFINITY]].concat())));
            }
            (_, None) => (Verdict::NeedsSetting, format!("{other_bounds}; set histograms: server")),
        };
        self.note_part(Part::Bucket, verdict, text);
        None
    }

    /// Adds back the zeros that were taken out. They belong in every bucket, and add nothing to the sum.
    fn zeros(&mut self, outlet: &Outlet) -> Option<String> {
        outlet.mapping.filter(|(_, source)| source.correction == Some(Correction::ZeroForOneToken))?;
        let lengths =
            self.wanted.scope.schema.metrics.iter().find(|rule| rule.metric.name == names::OUTPUT_TOKENS)?;
        let mut changes = self.export.policy.changes_to_export(names::OUTPUT_TOKENS, &lengths.group);
        match self.export.policy.buckets(&lengths.metric, self.export.layout) {
            Buckets::Servers => {}
            Buckets::Fixed(bounds) if bounds.contains(&1.0) => {}
            _ => changes.push(format!("give {} a bound of 1", names::OUTPUT_TOKENS)),
        }
        if !changes.is_empty() {
            let text = format!("it lacks the 0 of each one-token request; {}", changes.join(", and "));
            self.note(Verdict::NeedsSetting, text);
            return None;
        }
        let matchers = [self.matchers(lengths), vec![format!("le=~`{}`", numbers(&[1.0]))]].concat();
        let one_token = selector(&self.stored_names(&lengths.metric, "_bucket", Part::Bucket), &matchers);
        let own_labels = [names::OPERATION, names::SOURCE].map(sanitise).join(", ");
        Some(format!("\n+ ignoring (le, {own_labels}) group_left ()\n{one_token}"))
    }

    fn restore_labels(&mut self, series: &mut Relabelled, rule: &Rule, source: &Source) {
        let schema = self.wanted.scope.schema;
        let model = schema.model_labels.first().map(|label| (label.as_str(), names::MODEL));
        for (label, attribute) in model.into_iter().chain(schema.labels.kept()).chain(source.labels.kept()) {
            if self.is_mentioned(label) {
                self.require_attribute(attribute);
            }
            series.rename(&sanitise(attribute), label);
            if attribute == names::ENGINE && self.labels_an_only_engine(label, source) {
                series.fill_in(label, "0");
            }
        }
        for (label, values) in &source.select {
            if let [value] = &values[..] {
                series.fill_in(label, value);
            }
        }
        series.dropped.extend(rule.attributes.iter().map(|(key, _)| sanitise(key)));
        if names::REQUEST_LATENCIES.contains(&&*rule.metric.name) {
            series.dropped.extend([names::OPERATION, names::SOURCE].map(sanitise));
        }
    }

    /// An only engine has no index among our attributes. The server gives it one if the label is the family's
    /// own, or if it dates the engine's families in this release.
    fn labels_an_only_engine(&self, label: &str, source: &Source) -> bool {
        let release = self.wanted.scope.release_or_newest();
        let mut clues = self.wanted.scope.schema.facts.clues.iter();
        source.labels.attribute(label).is_some()
            || self.wanted.facts.is_some_and(|family| family.per_engine)
                && clues.any(|clue| clue.label == label && clue.life.contains(release))
    }

    fn note_differences(&mut self, rule: &Rule, source: &Source) {
        let Wanted { scope, prefix, .. } = *self.wanted;
        for (rival, how) in rivals(self.wanted, rule, source) {
            let rival = rival.full_name(prefix);
            let effect = if how.adds { "that is added to it" } else { "that may stand in for it" };
            self.note(Verdict::Differs, format!("where {} has {rival}, {effect}", scope.schema.facts.title));
        }
        let declared = scope.schema.labels.merged().chain(source.labels.merged());
        let is_lost = |label: &&str| source.labels.attribute(label).is_none() && self.is_mentioned(label);
        let lost: BTreeSet<&str> = declared.filter(is_lost).collect();
        if !lost.is_empty() {
            let labels = Vec::from_iter(lost).join(", ");
            self.note(
                Verdict::Differs,
                format!("{}'s labels {labels} are merged away", scope.schema.facts.title),
            );
        }
        if source.correction == Some(Correction::InfinityForNoTokens) {
            self.note(Verdict::Differs, "it lacks the infinity of each request that decoded nothing");
        }
        if let Some(least) = source.min {
            self.note(Verdict::Differs, format!("it is absent while it is below {least}"));
        }
        if let Some(before) = &source.scale_before {
            self.note(
                Verdict::Differs,
                format!("before {} it is multiplied by {}", before.version, before.label),
            );
        }
    }
}

/// Gives `le` the server's unit, and the spelling of Python's client library and of Prometheus 3: `1.0`.
fn restore_bounds(series: &mut Relabelled, own: &[f64], scale: f64) {
    if scale != 1.0 {
        // In this order no bound is changed twice.
        let mut bounds = own.to_vec();
        if scale < 1.0 {
            bounds.reverse();
        }
        for bound in bounds {
            series.replace("le", &bound.to_string(), "le", &numbers(&[scaled(bound, scale)]));
        }
    }
    series.replace("le", "${1}.0", "le", r"(\d+)");
}
