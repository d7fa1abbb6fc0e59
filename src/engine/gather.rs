//! Groups a page's lines into series, within the limits.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;

use super::memory::{Memory, Tracked};
use super::options::Policy;
use super::plan::{Cell, Plan, Reading, name_hash};
use super::routes::Route;
use crate::model::{Nanos, StableHash};
use crate::prom::{Inventory, Line, Part, Sample, Type, lines, parse_line, parse_number};

const PROCESS_START: &str = "process_start_time_seconds";
/// A series weighs one more for each this many bytes of labels, and for each this many lines.
const BYTES_PER_WEIGHT: usize = 512;
const LINES_PER_WEIGHT: usize = 32;
const MAX_SKIPPED_MODELS: usize = 256;

pub type Labels<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// The lines of one series.
pub struct Gathered<'a> {
    pub key: u64,
    pub family: usize,
    /// Any one of its lines, for the labels.
    pub sample: Sample<'a>,
    /// With a bucket's bound or the quantile.
    pub parts: Vec<(Part, f64, Cell)>,
}

pub struct Gatherer<'a, 'page> {
    pub page: &'a Inventory<'page>,
    pub routes: &'a [Vec<Route<'a>>],
    pub model_labels: &'a [String],
    pub policy: &'a Policy,
    pub memory: &'a mut Memory,
    pub plan: &'a mut Plan,
    pub now: Nanos,
}

/// A sample's labels, sorted, without empty ones and without the one that tells its parts apart.
pub fn series_labels<'a>(sample: &Sample<'a>, kind: Type) -> Labels<'a> {
    let is_part =
        |key: &str| matches!(kind, Type::Histogram | Type::Summary) && matches!(key, "le" | "quantile");
    let mut labels: Labels =
        sample.labels().filter(|(key, value)| !value.is_empty() && !is_part(key)).collect();
    labels.sort();
    labels
}

pub fn label<'a>(labels: &'a Labels, name: &str) -> Option<&'a str> {
    labels.iter().find(|label| label.0 == name).map(|label| &*label.1)
}

impl<'page> Gatherer<'_, 'page> {
    pub fn gather(mut self, body: &'page [u8]) -> Vec<Gathered<'page>> {
        let limits = &self.policy.limits;
        let capacity = [limits.max_series / 2, limits.max_series];
        let weights = self.memory.weights();
        let mut room = [0, 1].map(|class| capacity[class].saturating_sub(weights[class]));
        let mut found: Vec<Gathered> = Vec::new();
        let mut positions: HashMap<u64, usize> = HashMap::default();
        for line in lines(body).filter(|line| !line.starts_with(b"#") && line.len() <= limits.max_line_bytes)
        {
            if self.plan.is_switched_off(line) {
                continue;
            }
            let Line::Sample(sample) = parse_line(line) else { continue };
            let Some((index, part)) = self.page.locate(sample.name) else {
                self.plan.blind_spots.overflowed[0] |= sample.value.is_some();
                continue;
            };
            let (Some(family), Some(routes)) = (self.page.families.get(index), self.routes.get(index)) else {
                continue;
            };
            if family.key == PROCESS_START && self.plan.process_start.is_none() {
                self.plan.process_start = Some(self.cell(&sample));
            } else if routes.is_empty() && family.key != PROCESS_START {
                self.plan.blind_spots.names.insert(name_hash(sample.name.as_bytes()));
            }
            let Some(position) = position_in_series(&sample, part).filter(|_| !routes.is_empty()) else {
                continue;
            };
            let mapped = routes.iter().any(|route| matches!(route, Route::Mapped { .. }))
                && !self.policy.catalog.is_runtime(&family.key);
            let class = usize::from(mapped);
            if sample.labels().nth(limits.max_labels).is_some() {
                self.plan.over_labelled += 1;
                self.plan.blind_spots.overflowed[class] = true;
                continue;
            }
            let labels = series_labels(&sample, family.kind);
            if !self.wants_model(&labels) {
                continue;
            }
            let key = StableHash::of(&family.key).and(
                if family.kind == Type::Gauge && family.name.ends_with("_total") { "gauge" } else { "" },
            );
            let key = key.and_pairs(labels.iter().map(|(key, value)| (&**key, &**value))).finish();
            let lines_so_far =
                positions.get(&key).and_then(|at| found.get(*at)).map_or(0, |series| series.parts.len());
            let weight = 1 + sample.series.len() / BYTES_PER_WEIGHT + lines_so_far / LINES_PER_WEIGHT;
            let more =
                weight.saturating_sub(self.memory.series.get(&key).map_or(0, |tracked| tracked.weight));
            if more > room[class] {
                self.plan.blind_spots.overflowed[class] = true;
                continue;
            }
            room[class] -= more;
            self.track(key, mapped, &sample, &labels).weight += more;
            let cell = self.cell(&sample);
            let at = *positions.entry(key).or_insert_with(|| {
                found.push(Gathered { key, family: index, sample, parts: Vec::new() });
                found.len() - 1
            });
            if let Some(series) = found.get_mut(at) {
                series.parts.push((part, position, cell));
            }
        }
        found
    }

    fn cell(&mut self, sample: &Sample) -> Cell {
        let Plan { lines, cells, hasher, .. } = &mut *self.plan;
        *lines.entry(hasher.hash_one(sample.series.as_bytes())).or_insert_with(|| {
            cells.push(Reading::Missing);
            (cells.len() - 1) as Cell
        })
    }

    fn model_of(&self, labels: &Labels) -> Option<(String, String)> {
        self.model_labels.iter().find_map(|name| {
            label(labels, name).map(|model| (format!("{name}=\"{model}\""), model.to_owned()))
        })
    }

    fn wants_model(&mut self, labels: &Labels) -> bool {
        let Some((pair, _)) = self.model_of(labels).filter(|(_, model)| !self.policy.wants_model(model))
        else {
            return true;
        };
        let spots = &mut self.plan.blind_spots;
        if spots.models.len() >= MAX_SKIPPED_MODELS {
            spots.overflowed = [true; 2];
        } else if !spots.models.contains(&pair) {
            spots.models.push(pair);
        }
        false
    }

    fn track(&mut self, key: u64, mapped: bool, sample: &Sample, labels: &Labels) -> &mut Tracked {
        let model = self.model_of(labels);
        let Memory { series, blind_spots, forgotten, last_good_scrape, saw_nothing, .. } = &mut *self.memory;
        let name = name_hash(sample.name.as_bytes());
        let unwatched = blind_spots.names.contains(&name)
            || blind_spots.damaged.contains(&name)
            || blind_spots.overflowed[usize::from(mapped)]
            || model.is_some_and(|(pair, _)| blind_spots.models.contains(&pair))
            || forgotten[usize::from(mapped)].contains(key);
        let tracked = series.entry(key).or_insert_with(|| Tracked {
            baseline: None,
            is_new: None,
            was_absent: last_good_scrape.is_some() || *saw_nothing,
            mapped,
            weight: 0,
            last_seen: self.now,
        });
        if unwatched {
            tracked.is_new = Some(false);
        }
        tracked
    }
}

/// A bucket's bound or a quantile; 0 for other parts, and `None` where it is unreadable.
fn position_in_series(sample: &Sample, part: Part) -> Option<f64> {
    let name = match part {
        Part::Bucket => "le",
        Part::Quantile => "quantile",
        _ => return Some(0.0),
    };
    parse_number(sample.label(name)?.as_bytes()).filter(|number| *number > f64::NEG_INFINITY)
}
