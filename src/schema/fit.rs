//! Which of a server's releases a page fits best, and what the page lacks for that release.

use super::Coverage;
use super::facts::{Clue, Facts, Family, Variant};
use super::version::Release;
use crate::prom::{self, Inventory, canonical};

/// A page, seen through one schema.
pub struct Reading<'a> {
    facts: &'a Facts,
    page: &'a Inventory<'a>,
    prefix: &'a str,
    /// For each of the schema's families.
    seen: Vec<Seen<'a>>,
    /// For each clue, whether the label is there. `None` without a labelled sample to look at.
    labels: Vec<Option<bool>>,
    /// The page's families that the schema lacks.
    pub unknown: Vec<&'a prom::Family<'a>>,
}

struct Seen<'a> {
    family: &'a Family,
    on_page: Option<&'a prom::Family<'a>>,
    /// A release that has the family would show it on this page.
    due: bool,
}

/// The releases that fit equally well.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub oldest: Release,
    pub newest: Release,
    /// The position of the variant that fits `newest`.
    pub variant: usize,
}

/// Smaller is better, and each field outweighs those after it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Misfit {
    impossible_families: u32,
    impossible_labels: u32,
    absent_families: u32,
    oddities: u32,
}

impl Misfit {
    fn contradictions(self) -> Self {
        Self { absent_families: 0, oddities: 0, ..self }
    }
}

struct Candidate {
    release: Release,
    variant: usize,
    misfit: Misfit,
    expected: u32,
}

impl<'a> Reading<'a> {
    pub fn new(facts: &'a Facts, page: &'a Inventory<'a>, prefix: &'a str) -> Self {
        let start = canonical(prefix);
        let due = |family: &Family| {
            let enabled = if family.with.is_empty() {
                family.needs.is_none()
            } else {
                family.with.on(page, &start).next().is_some()
            };
            enabled && !family.optional
        };
        let mut seen: Vec<_> =
            facts.families.iter().map(|family| Seen { family, on_page: None, due: due(family) }).collect();
        let mut unknown = Vec::new();
        for family in &page.families {
            match facts.position(&start, &family.key).and_then(|at| seen.get_mut(at)) {
                Some(seen) => seen.on_page = Some(family),
                None => unknown.push(family),
            }
        }
        let labels = facts.clues.iter().map(|clue| {
            let sample = seen.iter().find(|seen| *seen.family.key == clue.family)?.on_page?.first.as_ref()?;
            sample.labels().next().map(|_| sample.label(&clue.label).is_some())
        });
        let labels = without_trimmed(&facts.clues, labels.collect());
        Self { facts, page, prefix, labels, seen, unknown }
    }

    /// The schema's families that are on the page.
    pub fn known(&self) -> impl Iterator<Item = (&'a Family, &'a prom::Family<'a>)> {
        self.seen.iter().filter_map(|seen| Some((seen.family, seen.on_page?)))
    }

    /// The best fit, and whether it is the `reported` release. A `pinned` release always wins,
    /// and a reported one unless the page contradicts it.
    pub fn fit(&self, pinned: Option<Release>, reported: Option<Release>) -> (Fit, bool) {
        let mut candidates = Vec::new();
        for release in pinned.map_or(0..=self.facts.releases.newest(), |release| release..=release) {
            let variants =
                self.facts.variants_for(self.prefix).filter(|(_, variant)| variant.life.contains(release));
            candidates.extend(variants.map(|(at, variant)| self.judge(release, at, variant)));
        }
        keep_least(&mut candidates, |candidate| candidate.misfit.contradictions());
        let confirmed = candidates.iter().any(|candidate| Some(candidate.release) == reported);
        candidates.retain(|candidate| !confirmed || Some(candidate.release) == reported);
        // What an excerpt or an idle page lacks says nothing about its age.
        let best = candidates.iter().min_by_key(|candidate| candidate.misfit);
        if best.is_some_and(|best| best.misfit.absent_families * 2 <= best.expected) {
            keep_least(&mut candidates, |candidate| candidate.misfit);
        }
        let fallback = pinned.unwrap_or(self.facts.releases.newest());
        let newest = candidates.last().map_or(fallback, |candidate| candidate.release);
        // Of variants that fit alike, the one listed first is the usual one.
        let variant = candidates
            .iter()
            .find(|candidate| candidate.release == newest)
            .map_or(0, |candidate| candidate.variant);
        (
            Fit {
                oldest: candidates.first().map_or(fallback, |candidate| candidate.release),
                newest,
                variant,
            },
            confirmed,
        )
    }

    fn judge(&self, release: Release, at: usize, variant: &Variant) -> Candidate {
        let mut misfit = Misfit::default();
        let mut expected = 0;
        for seen in &self.seen {
            let is_expected = seen.is_expected(release, at, variant);
            expected += u32::from(is_expected);
            match seen.on_page {
                None => misfit.absent_families += u32::from(is_expected),
                Some(_) if !seen.family.exists(release, at) => misfit.impossible_families += 1,
                Some(_) => misfit.oddities += u32::from(seen.family.is_hidden(release)),
            }
        }
        for (clue, found) in self.facts.clues.iter().zip(&self.labels) {
            match (found, clue.life.contains(release) && clue.variants.covers(release, at)) {
                (Some(true), false) => misfit.impossible_labels += 1,
                (Some(false), true) if clue.strict => misfit.impossible_labels += 1,
                (Some(false), true) => misfit.oddities += 1,
                _ => {}
            }
        }
        Candidate { release, variant: at, misfit, expected }
    }

    /// All but `unmapped`, which depends on the catalog.
    /// With statistics off the page hides its age, so only what all the fitting releases have is missed.
    pub fn coverage(&self, fit: Fit, stats_off: bool) -> Coverage {
        let mut coverage = Coverage::default();
        let Some(variant) = self.facts.variants.get(fit.variant) else { return coverage };
        let started =
            variant.with.is_empty() || variant.with.on(self.page, &canonical(self.prefix)).next().is_some();
        for seen in &self.seen {
            let family = seen.family;
            if let Some(on_page) = seen.on_page {
                coverage.mapped.push(on_page.name.to_owned());
                if family.is_deprecated(fit.newest) {
                    coverage.deprecated.push(on_page.name.to_owned());
                }
            } else if seen.is_expected(fit.newest, fit.variant, variant) {
                let is_certain = started && (!stats_off || family.life.contains(fit.oldest));
                coverage.missing.extend(is_certain.then(|| family.full_name(self.prefix)));
            } else if family.exists(fit.newest, fit.variant) {
                let flag = self.facts.flag_of(family, fit.newest);
                coverage
                    .behind_flag
                    .extend(flag.map(|flag| (family.full_name(self.prefix), flag.to_owned())));
            }
        }
        coverage.mapped.sort();
        coverage.deprecated.sort();
        coverage.behind_flag.sort();
        coverage.missing.sort();
        coverage
    }
}

impl Seen<'_> {
    fn is_expected(&self, release: Release, at: usize, variant: &Variant) -> bool {
        self.due
            && self.family.exists(release, at)
            && !self.family.is_hidden(release)
            && (variant.expects.is_empty() || variant.expects.matches(&self.family.key))
    }
}

/// A family that shows none of its several dating labels has been trimmed, which says nothing of its age.
fn without_trimmed(clues: &[Clue], labels: Vec<Option<bool>>) -> Vec<Option<bool>> {
    let is_trimmed = |family: &str| {
        let mut own = clues.iter().zip(&labels).filter(|(clue, _)| clue.family == family && !clue.strict);
        own.clone().count() > 1 && own.all(|(_, found)| *found != Some(true))
    };
    let judged = clues.iter().zip(&labels);
    judged.map(|(clue, found)| found.filter(|_| clue.strict || !is_trimmed(&clue.family))).collect()
}

fn keep_least(candidates: &mut Vec<Candidate>, cost: impl Fn(&Candidate) -> Misfit) {
    let least = candidates.iter().map(&cost).min();
    candidates.retain(|candidate| Some(cost(candidate)) == least);
}
