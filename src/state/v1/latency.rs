//! Format 1 of the latency estimators.

use super::input::Input;
use super::value::{exemplar, exponential, histogram};
use crate::state::record::{self, Invalid};

pub fn refined(input: &mut Input) -> Result<record::Refined, Invalid> {
    Ok(record::Refined {
        server: histogram(input)?,
        explicit: histogram(input)?,
        exponential: exponential(input)?,
        placer: placer(input)?,
        held: input.list(interval)?,
        exemplars: input.list(exemplar)?,
        repairs_sum: input.read()?,
    })
}

fn interval(input: &mut Input) -> Result<record::Interval, Invalid> {
    let mut interval = record::Interval { from: input.read()?, to: input.read()?, ..Default::default() };
    match input.variant()? {
        0 => interval.counted = Some(histogram(input)?),
        1 => interval.composed = input.list(run)?,
        _ => return Err(Invalid),
    }
    interval.exact = input.read()?;
    Ok(interval)
}

fn run(input: &mut Input) -> Result<record::Run, Invalid> {
    Ok(record::Run { value: input.read()?, times: input.read()?, reported: 0 })
}

fn placer(input: &mut Input) -> Result<record::Placer, Invalid> {
    Ok(record::Placer {
        fit: lognormal_fit(input)?,
        bucket_counts: pairs(input)?,
        first_bin: input.read()?,
        bins: pairs(input)?,
        rounding_carry: input.read()?,
    })
}

fn pairs(input: &mut Input) -> Result<record::Pairs, Invalid> {
    Ok(input.read::<Vec<(f32, f32)>>()?.as_slice().into())
}

fn lognormal_fit(input: &mut Input) -> Result<record::LognormalFit, Invalid> {
    Ok(record::LognormalFit {
        evidence: input.read::<[f32; 18]>()?.into(),
        recent: input.read::<[(f32, f32); 2]>()?.as_slice().into(),
        jumps: average(input)?,
        level: average(input)?,
        deviations: average(input)?,
        drift: average(input)?,
    })
}

fn average(input: &mut Input) -> Result<record::Average, Invalid> {
    Ok(record::Average { value: input.read()?, weight: input.read()? })
}

pub fn composer(input: &mut Input) -> Result<record::Composer, Invalid> {
    Ok(record::Composer {
        requests: input.read()?,
        time: input.read()?,
        tokens: input.read()?,
        waited: input.byte()?,
        gaps: input.list(gap_interval)?,
        last_scrape: input.read()?,
        stages: record::Stages { stages: input.list(stage)?, phase: input.read()? },
        placer: placer(input)?,
        phase: input.read()?,
    })
}

fn gap_interval(input: &mut Input) -> Result<record::GapInterval, Invalid> {
    Ok(record::GapInterval { steps: input.read()?, mean: input.read()?, variance: input.read()? })
}

fn stage(input: &mut Input) -> Result<record::Stage, Invalid> {
    Ok(record::Stage {
        placer: placer(input)?,
        waiting: input.list(stage_run)?,
        latest: input.read()?,
        server_count: input.read()?,
    })
}

fn stage_run(input: &mut Input) -> Result<record::Run, Invalid> {
    Ok(record::Run { value: input.read()?, times: input.read()?, reported: input.read()? })
}

pub fn one_token_zeros(input: &mut Input) -> Result<record::OneTokenZeros, Invalid> {
    Ok(record::OneTokenZeros {
        owed: input.read()?,
        removed_early: input.read()?,
        withheld: input.read()?,
        quiet_scrapes: input.byte()?,
    })
}
