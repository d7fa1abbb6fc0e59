//! Which of a server's releases a page fits best, and what the page lacks for that release.
//!
//! Each pair of a release and a variant is scored by how it differs from the page, and the lowest scores win.

use std::ops::RangeInclusive;

use super::Coverage;
use super::facts::{Clue, Facts, Family, Variant};
use super::version::Release;
use crate::model::Role;
use crate::prom::{self, Inventory, canonical};

/// A page's families and labels, matched with one schema's.
pub struct Comparison<'a> {
    facts: &'a Facts,
    page: &'a Inventory<'a>,
    prefix: &'a str,
    /// In the order of `facts.families`.
    families: Vec<SchemaFamily<'a>>,
    /// For each clue, whether the label is there. `None` without a labelled sample to look at.
    labels: Vec<Option<bool>>,
    /// The page's families that the schema lacks.
    pub unknown: Vec<&'a prom::Family<'a>>,
}

struct SchemaFamily<'a> {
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
    /// The page fits the release that the server reported.
    pub is_reported: bool,
}

/// The first and last release that must both have a family for it to be missing.
#[derive(Debug, Clone, Copy)]
pub struct Due {
    pub first: Release,
    pub last: Release,
}

/// How a release differs from the page. Scores compare lexicographically, and the lower is the better fit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Mismatch {
    /// On the page, though the release does not have them.
    impossible_families: u32,
    impossible_labels: u32,
    /// Expected of the release, and not on the page.
    absent_families: u32,
    /// Hidden families that are shown, and labels that are absent but not required.
    unusual: u32,
}

impl Mismatch {
    /// Only the differences that rule a release out.
    fn contradictions(self) -> Self {
        Self { absent_families: 0, unusual: 0, ..self }
    }
}

struct Candidate {
    release: Release,
    variant: usize,
    mismatch: Mismatch,
    /// How many families the release would show on this page.
    expected: u32,
}

impl<'a> Comparison<'a> {
    pub fn new(facts: &'a Facts, page: &'a Inventory<'a>, prefix: &'a str, role: Option<Role>) -> Self {
        let canonical_prefix = canonical(prefix);
        let due = |family: &Family| {
            let enabled = if family.with.is_empty() {
                family.needs.is_none()
            } else {
                family.with.on(page, &canonical_prefix).next().is_some()
            };
            enabled && !family.optional && role.is_none_or(|role| !family.not_for.contains(&role))
        };
        let mut families: Vec<_> = facts
            .families
            .iter()
            .map(|family| SchemaFamily { family, on_page: None, due: due(family) })
            .collect();
        let mut unknown = Vec::new();
        for family in &page.families {
            match facts
                .position(&canonical_prefix, &family.key)
                .and_then(|position| families.get_mut(position))
            {
                Some(entry) => entry.on_page = Some(family),
                None => unknown.push(family),
            }
        }
        let labels = facts.clues.iter().map(|clue| {
            let sample =
                families.iter().find(|entry| *entry.family.key == clue.family)?.on_page?.first.as_ref()?;
            let has_labels = sample.labels().next().is_some();
            has_labels.then(|| sample.label(&clue.label).is_some())
        });
        let labels = ignoring_stripped(&facts.clues, labels.collect());
        Self { facts, page, prefix, labels, families, unknown }
    }

    /// The schema's families that are on the page.
    pub fn known(&self) -> impl Iterator<Item = (&'a Family, &'a prom::Family<'a>)> {
        self.families.iter().filter_map(|entry| Some((entry.family, entry.on_page?)))
    }

    /// The best fit. The `pinned` releases always win, and the `reported` ones unless the page contradicts them.
    pub fn fit(
        &self,
        pinned: Option<RangeInclusive<Release>>,
        reported: Option<RangeInclusive<Release>>,
    ) -> Fit {
        let releases = pinned.unwrap_or(0..=self.facts.releases.newest());
        let fallback = *releases.end();
        let mut candidates = Vec::new();
        for release in releases {
            let variants =
                self.facts.variants_for(self.prefix).filter(|(_, variant)| variant.life.contains(release));
            candidates.extend(variants.map(|(position, variant)| self.score(release, position, variant)));
        }
        keep_least(&mut candidates, |candidate| candidate.mismatch.contradictions());
        let was_reported =
            |candidate: &Candidate| reported.as_ref().is_some_and(|range| range.contains(&candidate.release));
        let is_reported = candidates.iter().any(was_reported);
        if is_reported {
            candidates.retain(was_reported);
        }
        // Absent families count only if the page has at least half of those expected. What an excerpt
        // or an idle page lacks says nothing about its release.
        let best = candidates.iter().min_by_key(|candidate| candidate.mismatch);
        if best.is_some_and(|best| best.mismatch.absent_families * 2 <= best.expected) {
            keep_least(&mut candidates, |candidate| candidate.mismatch);
        }
        let newest = candidates.last().map_or(fallback, |candidate| candidate.release);
        // Of variants that fit alike, the one listed first is the usual one.
        let variant = candidates
            .iter()
            .find(|candidate| candidate.release == newest)
            .map_or(0, |candidate| candidate.variant);
        let oldest = candidates.first().map_or(fallback, |candidate| candidate.release);
        Fit { oldest, newest, variant, is_reported }
    }

    fn score(&self, release: Release, position: usize, variant: &Variant) -> Candidate {
        let mut mismatch = Mismatch::default();
        let mut expected = 0;
        for entry in &self.families {
            let is_expected = entry.is_expected(release, position, variant);
            expected += u32::from(is_expected);
            match entry.on_page {
                None => mismatch.absent_families += u32::from(is_expected),
                Some(_) if !entry.family.exists(release, position) => mismatch.impossible_families += 1,
                Some(_) => mismatch.unusual += u32::from(entry.family.is_hidden(release)),
            }
        }
        for (clue, found) in self.facts.clues.iter().zip(&self.labels) {
            match (found, clue.life.contains(release) && clue.variants.covers(release, position)) {
                (Some(true), false) => mismatch.impossible_labels += 1,
                (Some(false), true) if clue.strict => mismatch.impossible_labels += 1,
                (Some(false), true) => mismatch.unusual += 1,
                _ => {}
            }
        }
        Candidate { release, variant: position, mismatch, expected }
    }

    /// All but `unmapped`, which depends on the catalog.
    pub fn coverage(&self, fit: Fit, due: Due) -> Coverage {
        let mut coverage = Coverage::default();
        let Some(variant) = self.facts.variants.get(fit.variant) else { return coverage };
        let started =
            variant.with.is_empty() || variant.with.on(self.page, &canonical(self.prefix)).next().is_some();
        for entry in &self.families {
            let family = entry.family;
            if let Some(on_page) = entry.on_page {
                coverage.mapped.push(on_page.name.to_owned());
                if family.is_deprecated(fit.newest) {
                    coverage.deprecated.push(on_page.name.to_owned());
                }
            } else if entry.is_expected(fit.newest, fit.variant, variant) {
                let is_due =
                    [due.first, due.last].iter().all(|end| entry.is_expected(*end, fit.variant, variant));
                if started && is_due && self.has_had_traffic_for(family) {
                    coverage.missing.push(family.full_name(self.prefix));
                }
            } else if family.exists(fit.newest, fit.variant)
                && let Some(flag) = self.facts.flag_of(family, fit.newest)
            {
                coverage.behind_flag.push((family.full_name(self.prefix), flag.to_owned()));
            }
        }
        coverage.mapped.sort();
        coverage.deprecated.sort();
        coverage.behind_flag.sort();
        coverage.missing.sort();
        coverage
    }

    fn has_had_traffic_for(&self, family: &Family) -> bool {
        family.after.is_empty() || family.after.iter().any(|traffic| traffic.is_on(self.page, self.prefix))
    }
}

impl SchemaFamily<'_> {
    fn is_expected(&self, release: Release, position: usize, variant: &Variant) -> bool {
        self.due
            && self.family.exists(release, position)
            && !self.family.is_hidden(release)
            && (variant.expects.is_empty() || variant.expects.matches(&self.family.key))
    }
}

/// Forgets the clues of a family that has several and shows none. Its labels were probably stripped, which
/// says nothing about the release.
fn ignoring_stripped(clues: &[Clue], labels: Vec<Option<bool>>) -> Vec<Option<bool>> {
    let is_stripped = |family: &str| {
        let mut own = clues.iter().zip(&labels).filter(|(clue, _)| clue.family == family && !clue.strict);
        own.clone().count() > 1 && own.all(|(_, found)| *found != Some(true))
    };
    let kept = |(clue, found): (&Clue, &Option<bool>)| {
        if !clue.strict && is_stripped(&clue.family) { None } else { *found }
    };
    clues.iter().zip(&labels).map(kept).collect()
}

fn keep_least(candidates: &mut Vec<Candidate>, cost: impl Fn(&Candidate) -> Mismatch) {
    let least = candidates.iter().map(&cost).min();
    candidates.retain(|candidate| Some(cost(candidate)) == least);
}
