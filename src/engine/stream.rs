//! One output series and its totals.

use std::sync::Arc;

use super::class::Class;
use super::readings::Readings;
use super::remainder::LostRequests;
use crate::config::Layout;
use crate::engine::latency::{Composer, Interval, Measured, MetricBounds, OneTokenZeros, Refined, Requests};
use crate::model::{
    Attributes, Bounds, Descriptor, Histogram, Kind, Nanos, Point, StableHash, Value, prefetch, same_bounds,
};
use crate::state::record;

#[derive(Debug)]
pub struct Stream {
    pub metric: Arc<Descriptor>,
    pub attributes: Attributes,
    /// `false` for a metric that is switched off but that another is composed from.
    pub exported: bool,
    /// It is counted but left out, because its figure lacks the meaning of its name.
    pub withheld: bool,
    /// It was not exported at its last reading, so its next one is a baseline.
    was_hidden: bool,
    pub class: Class,
    pub standing: Standing,
    pub start: Nanos,
    pub last_seen: Nanos,
    pub total: Total,
    pub derivation: Option<Box<DerivationState>>,
    /// For a saturation metric.
    pub readings: Option<Box<Readings>>,
    pub latest: LatestScrape,
}

/// Its place under `metrics.drop_attributes`; see [`super::merging`].
#[derive(Debug)]
pub enum Standing {
    /// It is exported as it is.
    Own,
    /// It has an attribute that is dropped, and is exported within this stream.
    Part(Box<Merged>),
    /// No series feeds it. It lasts while it has parts, and then until it is delivered.
    Sum { has_parts: bool },
}

#[derive(Debug)]
pub struct Merged {
    pub id: u64,
    pub attributes: Attributes,
}

impl Standing {
    pub fn part_of(metric: &Descriptor, attributes: Attributes) -> Self {
        Self::Part(Box::new(Merged { id: stream_id(metric, &attributes), attributes }))
    }
}

#[derive(Debug)]
pub enum Total {
    /// Nothing has been read yet, or a gauge has stopped.
    Absent,
    Gauge(f64),
    Counter(f64),
    Histogram(Histogram),
    Refined(Box<Refined>),
}

/// What derived and corrected streams keep between scrapes. Most streams have none.
#[derive(Debug, Default)]
pub struct DerivationState {
    pub composer: Composer,
    pub zeros: OneTokenZeros,
    /// One for each count that adds to the stream.
    pub carries: Vec<Carry>,
    pub lost_requests: Option<LostRequests>,
    /// For stall time: since when requests have been pending without progress.
    pub quiet_since: Option<Nanos>,
    /// For a count of arrivals: how many are still without an answer.
    pub unanswered: f64,
    /// For a share of slots: the least above 0 so far.
    pub least_share: Option<f64>,
}

/// What a derived count carries from one scrape to the next.
#[derive(Debug, Clone, Copy, Default)]
pub struct Carry {
    /// What was to be taken out, and could not be yet.
    pub owed: f64,
    /// How many of the server's events have been taken for an overlap.
    pub overlapped: f64,
}

/// What the latest scrape brought.
#[derive(Debug, Default)]
pub struct LatestScrape {
    /// Whether any series gave it a value.
    pub fed: bool,
    /// A counter's or a histogram's gain, or how far a gauge moved.
    pub change: f64,
    pub gained: Option<Histogram>,
    /// A histogram's count as the server shows it.
    pub server_count: u64,
    /// A counter's value or a histogram's sum as the server shows it, in output units.
    pub level: f64,
}

pub fn stream_id(metric: &Descriptor, attributes: &Attributes) -> u64 {
    StableHash::of(&metric.name).and(metric.kind.as_str()).and_pairs(attributes.iter()).finish()
}

/// A part's total is not the one that was exported under its attributes, so it has an id of its own.
pub fn part_id(metric: &Descriptor, attributes: &Attributes) -> u64 {
    StableHash::of("part").and(&metric.name).and(metric.kind.as_str()).and_pairs(attributes.iter()).finish()
}

impl Stream {
    pub fn new(metric: Arc<Descriptor>, attributes: Attributes, class: Class, start: Nanos) -> Self {
        Self {
            metric,
            attributes,
            exported: true,
            withheld: false,
            was_hidden: false,
            class,
            standing: Standing::Own,
            start,
            last_seen: start,
            total: Total::Absent,
            derivation: None,
            readings: None,
            latest: LatestScrape::default(),
        }
    }

    pub fn is_sound(&self) -> bool {
        match &self.total {
            Total::Absent => true,
            Total::Gauge(value) => Value::Gauge(*value).is_sound(),
            Total::Counter(value) => Value::Counter(*value).is_sound(),
            Total::Histogram(histogram) => histogram.is_sound(),
            Total::Refined(refined) => refined.is_sound(),
        }
    }

    pub fn prefetch_for_scrape(&self) {
        self.prefetch_total();
        self.latest.gained.iter().for_each(Histogram::prefetch);
        if let Total::Refined(refined) = &self.total {
            refined.prefetch_estimator();
        }
    }

    pub fn prefetch_for_export(&self) {
        self.prefetch_total();
        for text in [&self.metric.name, &self.metric.description, &self.metric.unit] {
            prefetch(text.as_bytes());
        }
        self.attributes.prefetch();
    }

    fn prefetch_total(&self) {
        prefetch(&[self.metric.kind]);
        match &self.total {
            Total::Histogram(histogram) => histogram.prefetch(),
            Total::Refined(refined) => refined.prefetch_totals(),
            _ => {}
        }
    }

    pub fn is_sum(&self) -> bool {
        matches!(self.standing, Standing::Sum { .. })
    }

    pub fn gauge(&self) -> Option<f64> {
        if let Total::Gauge(value) = self.total { Some(value) } else { None }
    }

    pub fn set_gauge(&mut self, value: Option<f64>) {
        let value = value.filter(|value| value.is_finite());
        self.latest.fed = value.is_some();
        self.latest.change = value.zip(self.gauge()).map_or(0.0, |(now, then)| (now - then).abs());
        self.total = value.map_or(Total::Absent, Total::Gauge);
    }

    pub fn refined(&mut self) -> Option<&mut Refined> {
        if let Total::Refined(refined) = &mut self.total { Some(refined) } else { None }
    }

    pub fn measured(&self) -> Option<Measured<'_>> {
        if !self.latest.fed {
            return None;
        }
        let gained = self.latest.gained.as_ref()?;
        Some(Measured { gained, server_count: self.latest.server_count })
    }

    /// Starts or stops refining, keeping the totals.
    pub fn set_refined(&mut self, refine: bool) {
        self.total = match (std::mem::replace(&mut self.total, Total::Absent), refine) {
            (Total::Refined(refined), false) => Total::Histogram(refined.into_server_layout()),
            (Total::Absent, true) => Total::Refined(Box::new(Refined::new(&self.metric))),
            (Total::Histogram(histogram), true) => {
                let mut refined = Refined::new(&self.metric);
                refined.follow_bounds(&histogram.bounds);
                refined.hold(Interval::new(0, 0, Requests::Counted(histogram)));
                Total::Refined(Box::new(refined))
            }
            (total, _) => total,
        };
    }

    /// The histogram that collects this scrape's gains. The first call of a scrape empties it and sets its bounds.
    pub fn gains_mut(&mut self, bounds: &Bounds) -> &mut Histogram {
        let first = !std::mem::replace(&mut self.latest.fed, true);
        self.latest.gained.take_if(|gained| first && !same_bounds(&gained.bounds, bounds));
        let gained = self.latest.gained.get_or_insert_with(|| Histogram::empty(bounds.clone()));
        if first {
            gained.clear();
        }
        gained
    }

    /// Adds this scrape's gains to the totals.
    pub fn add_gains(&mut self, from: Nanos, to: Nanos) {
        let was_hidden = std::mem::replace(&mut self.was_hidden, !self.exported);
        match (&mut self.total, &self.latest.gained, self.metric.kind) {
            (.., Kind::Gauge) => {}
            _ if !self.exported => {
                self.total = Total::Absent;
                self.start = to;
            }
            (_, None, _) if was_hidden => self.total = Total::Counter(0.0),
            (Total::Refined(refined), Some(gained), _) if was_hidden => refined.follow_bounds(&gained.bounds),
            (_, Some(gained), _) if was_hidden => {
                self.total = Total::Histogram(Histogram::empty(gained.bounds.clone()));
            }
            (Total::Counter(total), ..) => *total = (*total + self.latest.change).min(f64::MAX),
            (Total::Absent, _, Kind::Counter) => {
                self.total = Total::Counter(self.latest.change.min(f64::MAX))
            }
            (Total::Absent, Some(gained), _) => self.total = Total::Histogram(gained.clone()),
            (Total::Histogram(total), Some(gained), _) => {
                if !same_bounds(&total.bounds, &gained.bounds) {
                    *total = total.with_bounds(&gained.bounds);
                }
                total.add(gained);
            }
            (Total::Refined(refined), Some(gained), _) => {
                refined.follow_bounds(&gained.bounds);
                if gained.totals.count > 0 {
                    refined.hold(Interval::new(from, to, Requests::Counted(gained.clone())));
                }
            }
            _ => {}
        }
    }

    /// Adds to a derived counter, which so exists from its first scrape.
    pub fn add_derived(&mut self, gain: f64, now: Nanos) {
        let before = if let Total::Counter(total) = self.total { total } else { 0.0 };
        self.total = Total::Counter((before + gain.max(0.0)).min(f64::MAX));
        self.last_seen = now;
    }

    /// `bounds` are those that the settings give a histogram. A part's total is in its sum, so it has no point.
    pub fn point(&self, id: u64, layout: Layout, bounds: Option<Bounds>) -> Option<Point> {
        let (id, attributes) = match &self.standing {
            Standing::Part(merged) if self.metric.kind == Kind::Gauge => (merged.id, &merged.attributes),
            Standing::Part(_) => return None,
            _ => (id, &self.attributes),
        };
        let peak = self.readings.as_ref().and_then(|readings| readings.peak);
        let (value, exemplars) = match &self.total {
            Total::Absent => (Value::Gauge(peak?), Vec::new()),
            Total::Gauge(value) => (Value::Gauge(peak.unwrap_or(*value)), Vec::new()),
            Total::Counter(value) => (Value::Counter(*value), Vec::new()),
            Total::Histogram(histogram) => match bounds.filter(|_| layout != Layout::Server) {
                Some(bounds) => (Value::Histogram(histogram.with_bounds(&bounds)), Vec::new()),
                None => (Value::Histogram(histogram.clone()), Vec::new()),
            },
            Total::Refined(refined) => {
                let compact = bounds.as_ref().unwrap_or(&MetricBounds::of(&self.metric).compact);
                (refined.value(layout, compact), refined.exemplars().to_vec())
            }
        };
        Some(Point {
            id,
            metric: self.metric.clone(),
            attributes: attributes.clone(),
            start: self.start,
            value,
            exemplars,
        })
    }
}

impl Stream {
    pub fn to_record(&self, id: u64) -> record::Stream {
        record::Stream {
            id,
            metric: (&*self.metric).into(),
            attributes: record::Attribute::list(&self.attributes),
            // The next plan exports it again, and the same page withholds it again.
            exported: self.exported && !self.withheld,
            was_hidden: self.was_hidden,
            mapped: self.class == Class::Mapped,
            start: self.start,
            last_seen: self.last_seen,
            total: match &self.total {
                Total::Absent => None,
                Total::Gauge(value) => Some(record::Total::Gauge(*value)),
                Total::Counter(value) => Some(record::Total::Counter(*value)),
                Total::Histogram(histogram) => Some(record::Total::Histogram(histogram.into())),
                Total::Refined(refined) => Some(record::Total::Refined(Box::new((&**refined).into()))),
            },
            derivation: self.derivation.as_deref().map(Into::into),
            readings: self.readings.as_deref().map(Into::into),
            part_of: match &self.standing {
                Standing::Part(merged) => {
                    Some(record::Merged { attributes: record::Attribute::list(&merged.attributes) })
                }
                _ => None,
            },
            is_sum: self.is_sum(),
        }
    }

    pub fn from_record(stored: record::Stream) -> Result<Self, record::Invalid> {
        let metric: Descriptor = stored.metric.try_into()?;
        Ok(Self {
            standing: match stored.part_of {
                Some(merged) => Standing::part_of(&metric, merged.attributes.into()),
                None if stored.is_sum => Standing::Sum { has_parts: true },
                None => Standing::Own,
            },
            metric: Arc::new(metric),
            attributes: stored.attributes.into(),
            exported: stored.exported,
            withheld: false,
            was_hidden: stored.was_hidden,
            class: Class::mapped_if(stored.mapped),
            start: stored.start,
            last_seen: stored.last_seen,
            total: match stored.total {
                None => Total::Absent,
                Some(record::Total::Gauge(value)) => Total::Gauge(value),
                Some(record::Total::Counter(value)) => Total::Counter(value),
                Some(record::Total::Histogram(histogram)) => Total::Histogram(histogram.into()),
                Some(record::Total::Refined(refined)) => Total::Refined(Box::new((*refined).into())),
            },
            derivation: stored.derivation.map(|state| Box::new(state.into())),
            readings: stored.readings.map(|readings| Box::new(readings.into())),
            latest: LatestScrape::default(),
        })
    }
}

impl From<&DerivationState> for record::DerivationState {
    fn from(derivation: &DerivationState) -> Self {
        Self {
            composer: (&derivation.composer).into(),
            zeros: (&derivation.zeros).into(),
            quiet_since: derivation.quiet_since,
            lost_requests: derivation.lost_requests.map(Into::into),
        }
    }
}

impl From<record::DerivationState> for DerivationState {
    fn from(stored: record::DerivationState) -> Self {
        Self {
            composer: stored.composer.into(),
            zeros: stored.zeros.into(),
            quiet_since: stored.quiet_since,
            lost_requests: stored.lost_requests.map(Into::into),
            ..Self::default()
        }
    }
}
