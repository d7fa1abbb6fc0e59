//! Which server and release a page comes from, and what to tell its user.

use std::sync::Arc;

use super::facts::{Facts, Switch};
use super::fit::{Comparison, Due, Fit};
use super::identify::rank;
use super::roles::Roles;
use super::version::Stated;
use super::{Catalog, Coverage, Hints, Recognition, Schema};
use crate::prom::{Inventory, canonical};

impl Catalog {
    pub fn recognise(&self, page: &Inventory, hints: &Hints) -> Recognition {
        let schemas = self.identify(page, hints);
        let mut previous_role = None;
        if let Some(previous) = hints.previous
            && schemas.iter().any(|schema| previous.server() == Some(&schema.server))
        {
            previous_role = previous.roles.of_labels();
        }
        let roles = Roles::of(&schemas, page, hints.pinned_role, previous_role);
        let Some((main, sharing)) = schemas.split_first() else {
            return Recognition { roles, ..self.recognise_unknown(page) };
        };
        // A version is about the pinned server, or else about the main one.
        let versioned = hints.pinned_server.unwrap_or(&main.server);
        let part = |schema: &Arc<Schema>| {
            let own_hints = if schema.server == versioned { *hints } else { Hints::default() };
            self.recognise_known(schema, page, &own_hints, &roles)
        };
        let mut recognition = part(main);
        recognition.is_hosted =
            sharing.first().is_some_and(|host| rank(host, page, hints) > rank(main, page, hints));
        recognition.add_companions(sharing.iter().copied().map(part).collect());
        // A pin must not hide that the page is a router's.
        if hints.pinned_server.is_some()
            && let Some(unpinned) = self.identify(page, &Hints::default()).first()
            && schemas.iter().all(|schema| schema.server != unpinned.server)
        {
            recognition.notices.extend(notices(&unpinned.facts, page));
        }
        recognition.old_naming = self.old_naming(main, page, hints);
        Recognition { roles, ..recognition }
    }

    fn recognise_known(
        &self,
        schema: &Arc<Schema>,
        page: &Inventory,
        hints: &Hints,
        roles: &Roles,
    ) -> Recognition {
        let facts = &schema.facts;
        let releases = &facts.releases;
        let prefix = facts.prefix_on(page);
        let comparison = Comparison::new(facts, page, prefix, roles.of_page);
        let pinned = hints.pinned_version.and_then(Stated::parse);
        let reported = hints.reported_version.and_then(Stated::parse);
        let fit = comparison.fit(
            pinned.map(|version| releases.candidates(version).unwrap_or(0..=0)),
            reported.and_then(|version| releases.candidates(version)),
        );
        let version = match (pinned, reported) {
            (Some(_), _) => hints.pinned_version.map(str::to_owned),
            (None, Some(version)) if fit.is_reported => Some(version.to_string()),
            _ if fit.oldest == 0 && fit.newest == releases.newest() => None,
            _ => Some(releases.span(fit.oldest, fit.newest)),
        };
        let unmapped = || comparison.unknown.iter().filter(|family| !self.is_runtime(&family.key));
        let has_known_stats =
            comparison.known().any(|(family, on_page)| on_page.first.is_some() && !family.without_stats);
        let has_no_stats = !has_known_stats && unmapped().all(|family| family.first.is_none());
        let variant = match facts.variants.get(fit.variant) {
            Some(variant) if !has_no_stats && !variant.name.is_empty() => Some(variant.name.clone()),
            _ => None,
        };
        let mut due = due(facts, fit, pinned.or(reported));
        if has_no_stats {
            // The page hides its age, so it lacks only what all the fitting releases have.
            due.first = due.first.min(fit.oldest);
        }
        let coverage = Coverage {
            unmapped: sorted(unmapped().map(|family| family.name)),
            ..comparison.coverage(fit, due)
        };
        let notices = notices(facts, page);
        let mut recognition = Recognition {
            schema: Some(Arc::clone(schema)),
            prefix: prefix.to_owned(),
            version,
            stats_off: has_no_stats && notices.is_empty(),
            notices,
            coverage: coverage.interned(),
            release: fit.newest,
            variant,
            ..Recognition::default()
        };
        if recognition.notices.is_empty() {
            recognition.advise_on(&facts.switches, page);
        }
        recognition
    }

    fn recognise_unknown(&self, page: &Inventory) -> Recognition {
        let own = page.families.iter().filter(|family| !self.is_runtime(&family.key));
        let unmapped = sorted(own.map(|family| family.name));
        let mut recognition = Recognition { stats_off: unmapped.is_empty(), ..Recognition::default() };
        if recognition.stats_off {
            let switches = self.schemas().iter().flat_map(|schema| &schema.facts.switches);
            for switch in switches.filter(|switch| switch.main) {
                recognition.advise(switch);
            }
        }
        recognition.coverage = Coverage { unmapped, ..Coverage::default() }.interned();
        recognition
    }
}

impl Recognition {
    /// Names the switches whose symptom the page shows. A page with no statistics and no symptom gets the
    /// main ones.
    fn advise_on(&mut self, switches: &[Switch], page: &Inventory) {
        let prefix = canonical(&self.prefix);
        for switch in switches {
            if switch.when.as_ref().is_some_and(|symptom| symptom.is_on(page, &prefix)) {
                self.advise(switch);
            }
        }
        if self.stats_off && self.switches.is_empty() {
            for switch in switches.iter().filter(|switch| switch.main) {
                self.advise(switch);
            }
        }
    }

    fn advise(&mut self, switch: &Switch) {
        if self.switches.contains(&switch.advice) {
            return;
        }
        self.switches.push(switch.advice.clone());
        // Without a schema, we do not know whose switch applies.
        if switch.possible || self.schema.is_none() {
            self.possible_switches.push(switch.advice.clone());
        }
    }

    fn add_companions(&mut self, companions: Vec<Self>) {
        if companions.is_empty() {
            return;
        }
        let mut coverage = Coverage::clone(&self.coverage);
        if self.is_hosted {
            // A host chooses which of its engine's families to show.
            coverage.missing.clear();
        }
        for companion in &companions {
            coverage.merge(&companion.coverage);
            self.stats_off &= companion.stats_off;
            self.switches.extend_from_slice(&companion.switches);
            self.possible_switches.extend_from_slice(&companion.possible_switches);
            self.notices.extend_from_slice(&companion.notices);
        }
        self.coverage = coverage.interned();
        self.companions = companions;
    }
}

/// A build from between releases may have any part of the changes on its way, so it is held only to what
/// the releases on both sides of it have.
fn due(facts: &Facts, fit: Fit, stated: Option<Stated>) -> Due {
    match stated {
        Some(version) if version.is_early() => match facts.releases.candidates(version) {
            Some(sides) => Due { first: fit.newest.min(*sides.start()), last: fit.newest.max(*sides.end()) },
            // A build from a source tree without tags calls itself 0.1.dev1.
            None => Due { first: fit.newest.saturating_sub(1), last: fit.newest },
        },
        _ => Due { first: fit.newest, last: fit.newest },
    }
}

fn notices(facts: &Facts, page: &Inventory) -> Vec<String> {
    let prefix = canonical(facts.prefix_on(page));
    let shown = facts.notices.iter().filter(|notice| notice.when.is_on(page, &prefix));
    shown.map(|notice| notice.text.clone()).collect()
}

fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<_> = names.map(str::to_owned).collect();
    names.sort();
    names
}
