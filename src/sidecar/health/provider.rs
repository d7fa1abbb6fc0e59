//! The SDK's meter provider with our instruments, sized to what they observe.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkError;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{self, SdkMeterProvider, Stream};

use super::instruments::{INSTRUMENTS, Instrument};
use super::reader::SharedReader;
use crate::model::Kind;
use crate::sidecar::status::Status;

pub struct Provider {
    /// What the instruments' callbacks read during a collection.
    status: Arc<Mutex<Status>>,
    reader: SharedReader,
    /// Each instrument's cardinality limit. The SDK merges the series beyond a limit, but also allocates
    /// for the whole limit at once, so each is the next power of two above the number of series.
    limits: Vec<usize>,
    _provider: SdkMeterProvider,
}

impl Provider {
    pub fn with_room_for(status: &Status) -> Self {
        let limits: Vec<_> = series_counts(status).map(|count| (count + 1).next_power_of_two()).collect();
        let named_limits: Vec<_> =
            INSTRUMENTS.iter().map(|instrument| instrument.name).zip(limits.clone()).collect();
        let view = move |instrument: &metrics::Instrument| {
            let (_, limit) = named_limits.iter().find(|(name, _)| *name == instrument.name())?;
            Stream::builder().with_cardinality_limit(*limit).build().ok()
        };
        let reader = SharedReader::default();
        let provider = SdkMeterProvider::builder()
            .with_resource(Resource::builder_empty().build())
            .with_view(view)
            .with_reader(reader.clone())
            .build();
        let meter = provider.meter("infertap");
        let status = Arc::default();
        for instrument in INSTRUMENTS {
            register(&meter, instrument, Arc::clone(&status));
        }
        Self { status, reader, limits, _provider: provider }
    }

    pub fn has_room_for(&self, status: &Status) -> bool {
        series_counts(status).zip(&self.limits).all(|(count, limit)| count < *limit)
    }

    pub fn collect(&self, status: Status) -> Result<ResourceMetrics, OTelSdkError> {
        let mut metrics = ResourceMetrics::default();
        self.set_status(status);
        let result = self.reader.collect(&mut metrics);
        // Frees it until the next collection.
        self.set_status(Status::default());
        result.map(|()| metrics)
    }

    fn set_status(&self, status: Status) {
        if let Ok(mut current) = self.status.lock() {
            *current = status;
        }
    }
}

fn register(meter: &Meter, instrument: &'static Instrument, status: Arc<Mutex<Status>>) {
    let callback = move |observer: &dyn AsyncInstrument<f64>| {
        if let Ok(status) = status.lock() {
            (instrument.observe)(&status, observer);
        }
    };
    if instrument.kind == Kind::Counter {
        let counter = meter.f64_observable_counter(instrument.name).with_unit(instrument.unit);
        counter.with_description(instrument.description).with_callback(callback).build();
    } else {
        let gauge = meter.f64_observable_gauge(instrument.name).with_unit(instrument.unit);
        gauge.with_description(instrument.description).with_callback(callback).build();
    }
}

/// How many series each instrument would have.
fn series_counts(status: &Status) -> impl Iterator<Item = usize> {
    struct SeriesCounter(AtomicUsize);
    impl AsyncInstrument<f64> for SeriesCounter {
        fn observe(&self, _: f64, _: &[KeyValue]) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
    INSTRUMENTS.iter().map(|instrument| {
        let counter = SeriesCounter(0.into());
        (instrument.observe)(status, &counter);
        counter.0.into_inner()
    })
}
