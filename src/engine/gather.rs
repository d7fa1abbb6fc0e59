//! Groups a page's lines into series, within the limits.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;

use super::memory::{Memory, Tracked};
use super::options::Policy;
use super::plan::{Cell, Plan, Reading, name_hash};
use super::routes::{REFINED_WEIGHT, Route};
use crate::model::{Nanos, StableHash};
use crate::prom::{Family, Inventory, Line, Part, Sample, Type, lines, parse_line, parse_number};

const PROCESS_START: &str = "process_start_time_seconds";
/// A series weighs one more for each this many bytes of labels, and for each this many lines.
pub const BYTES_PER_WEIGHT: usize = 160;
const LINES_PER_WEIGHT: usize = 32;
/// A label counts for this many bytes beyond its text, since short ones take room too.
const BYTES_PER_LABEL: usize = 16;
const MAX_SKIPPED_MODELS: usize = 16_384;
/// Each family may add this fraction of `limits.max_series` before any adds more.
const FAIR_SHARES: usize = 128;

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

/// The series admitted so far.
struct Admitted<'page> {
    found: Vec<Gathered<'page>>,
    positions: HashMap<u64, usize>,
    /// The weight that is left for unmapped series, and for mapped ones.
    room: [usize; 2],
    /// The weight that each family may still add in this pass.
    shares: Vec<usize>,
    /// Some series has to wait for the second pass.
    deferred: bool,
}

impl<'page> Gatherer<'_, 'page> {
    /// A family with endless series comes second, so that it displaces no other.
    pub fn gather(mut self, body: &'page [u8]) -> Vec<Gathered<'page>> {
        let limits = &self.policy.limits;
        let capacity = [limits.max_series / 2, limits.max_series];
        let weights = self.memory.weights();
        let mut admitted = Admitted {
            found: Vec::new(),
            positions: HashMap::default(),
            room: [0, 1].map(|class| capacity[class].saturating_sub(weights[class])),
            shares: vec![limits.max_series.div_ceil(FAIR_SHARES).max(REFINED_WEIGHT); self.routes.len()],
            deferred: false,
        };
        self.plan.model_markers = self.model_labels.iter().map(|label| format!("{label}=\"")).collect();
        self.pass(body, &mut admitted);
        if admitted.deferred {
            admitted.shares.fill(usize::MAX);
            self.plan.over_labelled = 0;
            self.pass(body, &mut admitted);
        }
        admitted.found
    }

    fn pass(&mut self, body: &'page [u8], admitted: &mut Admitted<'page>) {
        let max_bytes = self.policy.limits.max_line_bytes;
        for line in lines(body).filter(|line| !line.starts_with(b"#") && line.len() <= max_bytes) {
            if !self.plan.is_switched_off(line)
                && let Line::Sample(sample) = parse_line(line)
                && !self.plan.lines.contains_key(&self.plan.hasher.hash_one(sample.series.as_bytes()))
            {
                self.admit(sample, admitted);
            }
        }
    }

    /// `None` for a line that is left out.
    fn admit(&mut self, sample: Sample<'page>, admitted: &mut Admitted<'page>) -> Option<()> {
        let Some((index, part)) = self.page.locate(sample.name) else {
            self.plan.blind_spots.overflowed[0] |= sample.value.is_some();
            return None;
        };
        let (family, routes) = (self.page.families.get(index)?, self.routes.get(index)?);
        if family.key == PROCESS_START && self.plan.process_start.is_none() {
            self.plan.process_start = Some(self.cell(&sample));
        } else if routes.is_empty() {
            self.plan.blind_spots.names.insert(name_hash(sample.name.as_bytes()));
        }
        let position = position_in_series(&sample, part).filter(|_| !routes.is_empty())?;
        if sample.labels().nth(self.policy.limits.max_labels).is_some() {
            self.plan.over_labelled += 1;
            self.plan.blind_spots.over_labelled.insert(name_hash(sample.name.as_bytes()));
            return None;
        }
        let labels = Some(series_labels(&sample, family.kind)).filter(|labels| self.wants_model(labels))?;
        let is_known = routes.iter().any(|route| matches!(route, Route::Mapped { .. }));
        let mapped = is_known && !self.policy.catalog.is_runtime(&family.key);
        let key = series_key(family, is_known, &labels);

        let Admitted { found, positions, room, shares, deferred } = admitted;
        let lines_so_far = positions.get(&key).and_then(|at| found.get(*at)).map_or(0, |it| it.parts.len());
        let least = routes.iter().map(|route| route.weight(self.policy)).max()?;
        let weight = least + extra_weight(&labels, part, lines_so_far);
        let more = weight.saturating_sub(self.memory.series.get(&key).map_or(0, |tracked| tracked.weight));
        let (room, share) = (&mut room[usize::from(mapped)], shares.get_mut(index)?);
        if more > *room {
            self.plan.blind_spots.overflowed[usize::from(mapped)] = true;
            return None;
        } else if more > *share {
            *deferred = true;
            return None;
        }
        (*room, *share) = (*room - more, *share - more);
        self.track(key, mapped, &sample, &labels).weight += more;
        let cell = self.cell(&sample);
        let at = *positions.entry(key).or_insert_with(|| {
            found.push(Gathered { key, family: index, sample, parts: Vec::new() });
            found.len() - 1
        });
        found.get_mut(at).map(|series| series.parts.push((part, position, cell)))
    }

    fn cell(&mut self, sample: &Sample) -> Cell {
        let Plan { lines, cells, hasher, .. } = &mut *self.plan;
        *lines.entry(hasher.hash_one(sample.series.as_bytes())).or_insert_with(|| {
            cells.push(Reading::Missing);
            (cells.len() - 1) as Cell
        })
    }

    fn model_of<'a>(&self, labels: &'a Labels) -> Option<&'a str> {
        self.model_labels.iter().find_map(|name| label(labels, name))
    }

    fn wants_model(&mut self, labels: &Labels) -> bool {
        let Some(model) = self.model_of(labels).filter(|model| !self.policy.wants_model(model)) else {
            return true;
        };
        let spots = &mut self.plan.blind_spots;
        if spots.models.len() < MAX_SKIPPED_MODELS {
            spots.models.insert(name_hash(model.as_bytes()));
        } else {
            spots.overflowed = [true; 2];
        }
        false
    }

    fn track(&mut self, key: u64, mapped: bool, sample: &Sample, labels: &Labels) -> &mut Tracked {
        let model = self.model_of(labels).map(|model| name_hash(model.as_bytes()));
        let Memory { series, blind_spots, forgotten, last_good_scrape, saw_nothing, .. } = &mut *self.memory;
        let unwatched = blind_spots.hide(name_hash(sample.name.as_bytes()), model, mapped)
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

/// What a series weighs beyond a plain one, with this line. Each quantile is a stream with all the labels.
fn extra_weight(labels: &Labels, part: Part, lines_so_far: usize) -> usize {
    let bytes: usize = labels.iter().map(|(key, value)| key.len() + value.len() + BYTES_PER_LABEL).sum();
    let of_labels = bytes / BYTES_PER_WEIGHT;
    let of_lines = match part {
        Part::Quantile => (lines_so_far + 1).saturating_mul(1 + of_labels),
        _ => lines_so_far / LINES_PER_WEIGHT,
    };
    of_labels.saturating_add(of_lines)
}

/// A counter is the same series with or without `_total`, and never that of a gauge beside it.
fn series_key(family: &Family, is_known: bool, labels: &Labels) -> u64 {
    let kind = match family.kind {
        Type::Histogram | Type::Summary => "distribution",
        Type::Gauge | Type::Info if !is_known => "gauge",
        _ => "",
    };
    StableHash::of(&family.key)
        .and(kind)
        .and_pairs(labels.iter().map(|(key, value)| (&**key, &**value)))
        .finish()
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
