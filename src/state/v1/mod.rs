//! Reads format 1, which release 0.1.0 wrote, into today's records. The layout here never changes.
//!
//! It is [postcard](https://postcard.jamesmunns.com/wire-format): fields have no names or tags, only
//! an order. So each function reads one type, and the order of its reads is the format.
//! A field that was added to a record later gets its default.

mod input;
mod latency;
mod value;

use input::Input;

use super::record::{self, Invalid};

pub fn target(content: &[u8]) -> Result<record::Target, Invalid> {
    let input = &mut Input(content);
    Ok(record::Target {
        label: input.read()?,
        resource: input.list(value::attribute)?,
        time: input.read()?,
        checkpoint: checkpoint(input)?,
        keys: None,
    })
}

pub fn exporter(content: &[u8]) -> Result<record::Exporter, Invalid> {
    use record::{Layout, Temporality};
    let input = &mut Input(content);
    Ok(record::Exporter {
        endpoint: input.read()?,
        temporality: input.one_of([Temporality::Cumulative, Temporality::Delta])?.into(),
        layout: input.one_of([Layout::Explicit, Layout::Exponential, Layout::Server])?.into(),
        next_sequence: input.read()?,
        exported: input.read()?,
        trackers: input.list(tracker_of_target)?.into_iter().collect(),
        ..record::Exporter::default()
    })
}

pub fn request(content: &[u8]) -> Result<record::Request, Invalid> {
    let input = &mut Input(content);
    Ok(record::Request { time: input.read()?, items: input.read()?, payload: input.0.to_vec(), export: None })
}

fn tracker_of_target(input: &mut Input) -> Result<(u64, record::DeltaTracker), Invalid> {
    let target = input.read()?;
    let streams = input.list(exported_total)?;
    Ok((target, record::DeltaTracker { most_points: streams.len() as u64, streams }))
}

fn exported_total(input: &mut Input) -> Result<record::ExportedTotal, Invalid> {
    Ok(record::ExportedTotal {
        id: input.read()?,
        start: input.read()?,
        time: input.read()?,
        value: Some(value::value(input)?),
    })
}

fn checkpoint(input: &mut Input) -> Result<record::Checkpoint, Invalid> {
    let checkpoint = record::Checkpoint {
        series: input.list(series)?,
        streams: input.list(stream)?,
        watching_since: input.read()?,
        last_good_scrape: input.read()?,
        server_was_absent: input.read()?,
        blind_spots: blind_spots(input)?,
        forgotten_unmapped: input.read()?,
        forgotten_mapped: input.read()?,
        server: input.read()?,
        several_engines: input.read()?,
        policy_fingerprint: None,
        objectives: Vec::new(),
    };
    // It hashed `Debug` output, so it cannot be compared with today's.
    let _fingerprint: u64 = input.read()?;
    Ok(checkpoint)
}

fn series(input: &mut Input) -> Result<record::Series, Invalid> {
    Ok(record::Series {
        key: input.read()?,
        baseline: input.option(baseline)?,
        is_new: input.read()?,
        was_absent: input.read()?,
        mapped: input.read()?,
        weight: input.read()?,
        last_seen: input.read()?,
    })
}

fn baseline(input: &mut Input) -> Result<record::Baseline, Invalid> {
    Ok(record::Baseline {
        level: input.read()?,
        created: input.read()?,
        process_start: input.read()?,
        newest_start: input.read()?,
        buckets: input.option(buckets)?,
        workers: workers(input)?,
        ignored_readings: input.byte()?,
        standby: None,
    })
}

fn buckets(input: &mut Input) -> Result<record::Buckets, Invalid> {
    Ok(record::Buckets { bounds: input.read()?, cumulative: input.read()?, sum: input.read()? })
}

fn workers(input: &mut Input) -> Result<record::Workers, Invalid> {
    Ok(record::Workers { fall: input.option(fall)?, rose_from: input.read()?, several_for: input.byte()? })
}

fn fall(input: &mut Input) -> Result<record::Fall, Invalid> {
    Ok(record::Fall { from: input.read()?, to: input.read()?, age: input.byte()?, rebounds: input.byte()? })
}

fn blind_spots(input: &mut Input) -> Result<record::BlindSpots, Invalid> {
    Ok(record::BlindSpots {
        names: input.read()?,
        models: input.read()?,
        over_labelled: input.read()?,
        damaged: input.read()?,
        damaged_widely: input.read()?,
        unmapped_overflowed: input.read()?,
        mapped_overflowed: input.read()?,
    })
}

fn stream(input: &mut Input) -> Result<record::Stream, Invalid> {
    Ok(record::Stream {
        readings: None,
        part_of: None,
        is_sum: false,
        id: input.read()?,
        metric: value::descriptor(input)?,
        attributes: input.list(value::attribute)?,
        exported: input.read()?,
        was_hidden: input.read()?,
        mapped: input.read()?,
        start: input.read()?,
        last_seen: input.read()?,
        total: total(input)?,
        derivation: input.option(derivation_state)?,
    })
}

fn total(input: &mut Input) -> Result<Option<record::Total>, Invalid> {
    Ok(match input.variant()? {
        0 => None,
        1 => Some(record::Total::Gauge(input.read()?)),
        2 => Some(record::Total::Counter(input.read()?)),
        3 => Some(record::Total::Histogram(value::histogram(input)?)),
        4 => Some(record::Total::Refined(Box::new(latency::refined(input)?))),
        _ => return Err(Invalid),
    })
}

fn derivation_state(input: &mut Input) -> Result<record::DerivationState, Invalid> {
    Ok(record::DerivationState {
        composer: latency::composer(input)?,
        zeros: latency::one_token_zeros(input)?,
        quiet_since: input.read()?,
        lost_requests: None,
    })
}
