//! A meter provider with our instruments, sized to what they observe.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{self, SdkMeterProvider, Stream};

use super::instruments::INSTRUMENTS;
use super::reader::SharedReader;
use crate::model::Kind;
use crate::sidecar::status::Status;

pub struct Sdk {
    /// What the instruments' callbacks read.
    status: Arc<Mutex<Status>>,
    reader: SharedReader,
    /// For each instrument. The SDK allocates for its whole limit, and merges the series beyond it.
    limits: Vec<usize>,
    _provider: SdkMeterProvider,
}

impl Sdk {
    pub fn with_room_for(status: &Status) -> Self {
        let limits: Vec<_> = series(status).map(|count| (count + 1).next_power_of_two()).collect();
        let by_name: Vec<_> = INSTRUMENTS.iter().map(|it| it.name).zip(limits.clone()).collect();
        let view = move |instrument: &metrics::Instrument| {
            let (_, limit) = by_name.iter().find(|(name, _)| *name == instrument.name())?;
            Stream::builder().with_cardinality_limit(*limit).build().ok()
        };
        let (status, reader) = (Arc::<Mutex<Status>>::default(), SharedReader::default());
        let provider = SdkMeterProvider::builder()
            .with_resource(Resource::builder_empty().build())
            .with_view(view)
            .with_reader(reader.clone())
            .build();
        let meter = provider.meter("infertap");
        for it in INSTRUMENTS {
            let status = Arc::clone(&status);
            let callback = move |out: &dyn AsyncInstrument<f64>| {
                status.lock().iter().for_each(|status| (it.observe)(status, out));
            };
            if it.kind == Kind::Counter {
                let counter = meter.f64_observable_counter(it.name).with_unit(it.unit);
                counter.with_description(it.description).with_callback(callback).build();
            } else {
                let gauge = meter.f64_observable_gauge(it.name).with_unit(it.unit);
                gauge.with_description(it.description).with_callback(callback).build();
            }
        }
        Self { status, reader, limits, _provider: provider }
    }

    pub fn has_room_for(&self, status: &Status) -> bool {
        series(status).zip(&self.limits).all(|(count, limit)| count < *limit)
    }

    pub fn collect(&self, status: Status) -> ResourceMetrics {
        let mut collected = ResourceMetrics::default();
        self.show(status);
        if let Err(error) = self.reader.collect(&mut collected) {
            tracing::warn!("the sidecar's own metrics cannot be read: {error}");
        }
        self.show(Status::default());
        collected
    }

    fn show(&self, status: Status) {
        if let Ok(mut shown) = self.status.lock() {
            *shown = status;
        }
    }
}

/// How many series each instrument would have.
fn series(status: &Status) -> impl Iterator<Item = usize> {
    struct Count(AtomicUsize);
    impl AsyncInstrument<f64> for Count {
        fn observe(&self, _: f64, _: &[KeyValue]) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
    INSTRUMENTS.iter().map(|instrument| {
        let count = Count(0.into());
        (instrument.observe)(status, &count);
        count.0.into_inner()
    })
}
