//! Format 1 of attributes, descriptors and values.

use super::input::Input;
use crate::state::record::{self, Invalid, Kind};

pub fn attribute(input: &mut Input) -> Result<record::Attribute, Invalid> {
    Ok(record::Attribute { key: input.read()?, value: input.read()? })
}

pub fn descriptor(input: &mut Input) -> Result<record::Descriptor, Invalid> {
    Ok(record::Descriptor {
        name: input.read()?,
        kind: input.one_of([Kind::Counter, Kind::Gauge, Kind::Histogram])?.into(),
        unit: input.read()?,
        description: input.read()?,
    })
}

pub fn value(input: &mut Input) -> Result<record::Value, Invalid> {
    Ok(match input.variant()? {
        0 => record::Value::Gauge(input.read()?),
        1 => record::Value::Counter(input.read()?),
        2 => record::Value::Histogram(histogram(input)?),
        3 => record::Value::Exponential(exponential(input)?),
        _ => return Err(Invalid),
    })
}

pub fn histogram(input: &mut Input) -> Result<record::Histogram, Invalid> {
    Ok(record::Histogram { bounds: input.read()?, counts: input.read()?, totals: totals(input)? })
}

pub fn exponential(input: &mut Input) -> Result<record::Exponential, Invalid> {
    Ok(record::Exponential {
        scale: input.read()?,
        offset: input.read()?,
        counts: input.read()?,
        zeros: input.read()?,
        totals: totals(input)?,
    })
}

fn totals(input: &mut Input) -> Result<record::Totals, Invalid> {
    Ok(record::Totals {
        count: input.read()?,
        known_sum: input.read()?,
        count_without_sum: input.read()?,
        estimated_count: input.read()?,
        estimated_sum: input.read()?,
    })
}

pub fn exemplar(input: &mut Input) -> Result<record::Exemplar, Invalid> {
    Ok(record::Exemplar {
        value: input.read()?,
        time: input.read()?,
        trace_id: input.read::<[u8; 16]>()?.into(),
        span_id: input.read::<[u8; 8]>()?.into(),
    })
}
