//! Holds to the page the globs that the schemas could not settle.

use wildmatch::WildMatch;

use super::planner::Planner;
use super::routes::{kind_of, legal_name};
use crate::engine::globs::{Subject, UnknownGlob};
use crate::model::Kind;
use crate::prom::{Family, Inventory};
use crate::schema::StatsState;

impl Planner<'_> {
    /// A warning for each glob that matches nothing here either. It needs the plan's streams.
    pub(super) fn unmatched_globs(&self, page: &Inventory) -> Vec<String> {
        if self.recognition.stats() != StatsState::On {
            return Vec::new();
        }
        let unmatched = self.policy.unsettled_globs.iter().filter(|glob| !self.page_has(glob, page));
        unmatched.map(UnknownGlob::warning).collect()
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
