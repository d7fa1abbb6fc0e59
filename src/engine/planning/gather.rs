//! Groups a page's lines into series, within the limits.

use std::borrow::Cow;

use foldhash::HashMap;

use super::room::{self, MemoryRoom, Room};
use super::routes::{REFINED_WEIGHT, Route};
use crate::engine::checkpoint::{Checkpoint, TrackedSeries};
use crate::engine::class::{Class, PerClass};
use crate::engine::options::Policy;
use crate::engine::plan::{Cell, CellValue, Plan};
use crate::engine::reader::name_hash;
use crate::model::{Nanos, StableHash};
use crate::prom::{Family, Inventory, Line, Part, Sample, Type, lines, parse_line, parse_number};

const PROCESS_START: &str = "process_start_time_seconds";
/// A series weighs one more for each this many bytes of labels, and for each this many lines.
pub const BYTES_PER_WEIGHT: usize = 160;
const LINES_PER_WEIGHT: usize = 32;
/// A label counts for this many bytes beyond its text, since short ones take room too.
const BYTES_PER_LABEL: usize = 16;
const MAX_SKIPPED_MODELS: usize = 16_384;
/// A family's fair share is `limits.max_series` divided by this.
const FAIR_SHARES: usize = 128;

pub type Labels<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// The lines of one series.
pub struct Gathered<'a> {
    pub key: u64,
    pub family: usize,
    /// Any one of its lines, for the labels.
    pub sample: Sample<'a>,
    pub lines: Vec<SeriesLine>,
}

pub struct SeriesLine {
    pub part: Part,
    /// A bucket's bound, or the quantile.
    pub position: f64,
    pub cell: Cell,
}

impl Gathered<'_> {
    pub fn lines_of(&self, part: Part) -> impl DoubleEndedIterator<Item = &SeriesLine> {
        self.lines.iter().filter(move |line| line.part == part)
    }
}

pub struct Gatherer<'a, 'page> {
    pub page: &'a Inventory<'page>,
    pub routes: &'a [Vec<Route<'a>>],
    pub model_labels: &'a [String],
    pub policy: &'a Policy,
    pub checkpoint: &'a mut Checkpoint,
    pub plan: &'a mut Plan,
    pub memory: Option<MemoryRoom>,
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

/// Whether one of the page's families, the runtime's apart, starts with a series that was passed through before.
pub fn has_tracked_series(page: &Inventory, checkpoint: &Checkpoint, policy: &Policy) -> bool {
    page.families.iter().filter(|family| !policy.catalog.is_runtime(&family.key)).any(|family| {
        family.first.as_ref().is_some_and(|sample| {
            checkpoint.series.contains_key(&series_key(family, false, &series_labels(sample, family.kind)))
        })
    })
}

/// The series admitted so far.
struct Admitted<'page> {
    found: Vec<Gathered<'page>>,
    positions: HashMap<u64, usize>,
    room: Room,
    /// The weight that each family may still add in this pass.
    shares: Vec<usize>,
    /// Some series has to wait for the second pass.
    deferred: bool,
}

impl<'page> Gatherer<'_, 'page> {
    /// Admits series in two passes: each family's fair share, then whatever fits. So a family with
    /// endless series displaces no other.
    pub fn gather(mut self, body: &'page [u8]) -> Vec<Gathered<'page>> {
        let limits = &self.policy.limits;
        self.plan.max_series = room::max_series(limits.max_series, body, self.page, self.routes);
        let mut admitted = Admitted {
            found: Vec::new(),
            positions: HashMap::default(),
            room: Room::new(self.plan.max_series, self.memory, self.checkpoint.weights()),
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
                && self.plan.lines.find(self.plan.lines.hash(sample.series.as_bytes())).is_none()
            {
                self.admit(sample, admitted);
            }
        }
    }

    /// Gives the line a cell and adds it to its series, unless it is switched off or beyond a limit.
    fn admit(&mut self, sample: Sample<'page>, admitted: &mut Admitted<'page>) {
        let Some((index, part)) = self.page.locate(sample.name) else {
            self.plan.blind_spots.overflowed.unmapped |= sample.value.is_some();
            return;
        };
        let (Some(family), Some(routes)) = (self.page.families.get(index), self.routes.get(index)) else {
            return;
        };
        if family.key == PROCESS_START && self.plan.process_start.is_none() {
            self.plan.process_start = Some(self.cell(&sample));
        } else if routes.is_empty() {
            self.plan.blind_spots.names.insert(name_hash(sample.name.as_bytes()));
        }
        let Some(least_weight) = routes.iter().map(|route| route.weight(self.policy)).max() else { return };
        let Some(position) = position_in_series(&sample, part) else { return };
        if sample.labels().nth(self.policy.limits.max_labels).is_some() {
            self.plan.over_labelled += 1;
            self.plan.blind_spots.over_labelled.insert(name_hash(sample.name.as_bytes()));
            return;
        }
        let labels = series_labels(&sample, family.kind);
        if !self.wants_model(&labels) {
            return;
        }
        let is_known = routes.iter().any(|route| matches!(route, Route::Mapped { .. }));
        let class = Class::mapped_if(is_known && !self.policy.catalog.is_runtime(&family.key));
        let key = series_key(family, is_known, &labels);

        let Admitted { found, positions, room, shares, deferred } = admitted;
        let lines_so_far =
            positions.get(&key).and_then(|at| found.get(*at)).map_or(0, |series| series.lines.len());
        let weight = least_weight + extra_weight(&labels, part, lines_so_far);
        let added =
            weight.saturating_sub(self.checkpoint.series.get(&key).map_or(0, |tracked| tracked.weight));
        let Some(share) = shares.get_mut(index) else { return };
        if !room.fits(class, added) {
            if room.lacks_memory(class, added) {
                self.plan.too_little_memory = self.memory.map(|memory| memory.allowance);
            }
            self.plan.blind_spots.overflowed[class] = true;
            return;
        }
        if added > *share {
            *deferred = true;
            return;
        }
        room.take(class, added);
        *share -= added;
        self.track(key, class, &sample, &labels).weight += added;
        let cell = self.cell(&sample);
        let at = *positions.entry(key).or_insert_with(|| {
            found.push(Gathered { key, family: index, sample, lines: Vec::new() });
            found.len() - 1
        });
        if let Some(series) = found.get_mut(at) {
            series.lines.push(SeriesLine { part, position, cell });
        }
    }

    fn cell(&mut self, sample: &Sample) -> Cell {
        let Plan { lines, cells, .. } = &mut *self.plan;
        let hash = lines.hash(sample.series.as_bytes());
        lines.find(hash).unwrap_or_else(|| {
            cells.push(CellValue::Missing);
            lines.add(hash)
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
            spots.overflowed = PerClass { mapped: true, unmapped: true };
        }
        false
    }

    fn track(&mut self, key: u64, class: Class, sample: &Sample, labels: &Labels) -> &mut TrackedSeries {
        let model = self.model_of(labels).map(|model| name_hash(model.as_bytes()));
        let Checkpoint { series, blind_spots, forgotten, last_good_scrape, server_was_absent, .. } =
            &mut *self.checkpoint;
        let unwatched = blind_spots.cover(name_hash(sample.name.as_bytes()), model, class)
            || forgotten[class].contains(key);
        let tracked = series.entry(key).or_insert_with(|| TrackedSeries {
            baseline: None,
            is_new: None,
            was_absent: last_good_scrape.is_some() || *server_was_absent,
            class,
            weight: 0,
            last_seen: self.now,
        });
        if unwatched {
            tracked.is_new = Some(false);
        }
        tracked
    }
}

/// What a series weighs beyond a plain one, once it has this line. Each quantile is a stream with all the labels.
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
