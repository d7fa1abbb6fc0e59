//! Finds the settings that have no effect on a page: globs that match nothing, and limits that cannot be judged.

use wildmatch::WildMatch;

use super::planner::Planner;
use super::routes::{kind_of, legal_name};
use crate::config::Objective;
use crate::engine::globs::{Subject, UnknownGlob};
use crate::engine::objectives::applies_to;
use crate::model::text::Printable;
use crate::model::{Attributes, Kind, names};
use crate::prom::{Family, Inventory};
use crate::schema::StatsState;

impl Planner<'_> {
    /// A warning for each. It needs the plan's streams.
    pub(super) fn unused_settings(&self, page: &Inventory, scopes: &[Attributes]) -> Vec<String> {
        if self.recognition.stats() != StatsState::On {
            return Vec::new();
        }
        // The schemas alone could not settle these.
        let unmatched = self.policy.unsettled_globs.iter().filter(|glob| !self.page_has(glob, page));
        let unjudged = self.policy.objectives.iter().filter_map(|objective| self.unjudged(objective, scopes));
        unmatched.map(UnknownGlob::warning).chain(unjudged).collect()
    }

    /// A warning if the objective applies to a model here, and limits a latency that this server never gives.
    fn unjudged(&self, objective: &Objective, scopes: &[Attributes]) -> Option<String> {
        let server = self.recognition.server()?;
        // A GPU exporter counts no tokens, and serves no model.
        let serves_models = self.recognition.can_give(names::TOKENS);
        let applies = scopes.iter().any(|scope| applies_to(objective, scope));
        let limits = [
            ("ttft", objective.ttft, names::TTFT),
            ("tpot", objective.tpot, names::TPOT),
            ("duration", objective.duration, names::DURATION),
        ];
        let lacking =
            limits.iter().filter(|(_, limit, metric)| limit.is_some() && !self.recognition.can_give(metric));
        let keys: Vec<&str> = lacking.map(|(key, ..)| *key).collect();
        (serves_models && applies && !keys.is_empty()).then(|| {
            let warning = format!(
                "objective `{}` has no `all` here, since {server} gives no {}; limit only what it gives, or leave its models out of `models`",
                objective.name,
                keys.join(" or ")
            );
            Printable(&warning).to_string()
        })
    }

    fn page_has(&self, UnknownGlob { subject, glob, .. }: &UnknownGlob, page: &Inventory) -> bool {
        let glob = WildMatch::new(glob);
        let mut streams = self.checkpoint.streams.values();
        if *subject == Subject::Attribute {
            return streams.any(|stream| stream.attributes.iter().any(|(key, _)| glob.matches(key)));
        }
        let fits =
            |name: &str, kind| (*subject == Subject::Metric || kind == Kind::Histogram) && glob.matches(name);
        // What is excluded has no stream.
        let name_of = |family: &Family| {
            legal_name(family, self.recognition, self.policy.catalog.is_runtime(&family.key))
        };
        streams.any(|stream| fits(&stream.metric.name, stream.metric.kind))
            || page.families.iter().any(|family| fits(&name_of(family), kind_of(family)))
    }
}
