//! A line for each model at each update, for pipes, files and logs.

use std::io::{self, Write};
use std::time::SystemTime;

use super::Boards;
use super::board::Board;
use super::figure::{LATENCIES, LOADS, QUANTILES, Reading, Unit};
use super::watch::Updates;

pub async fn show(boards: &Boards, mut updates: Updates) -> io::Result<()> {
    while let Some(index) = updates.recv().await {
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        for line in boards.borrow().get(index).into_iter().flat_map(lines) {
            writeln!(io::stdout(), "{time} {line}")?;
        }
    }
    Ok(())
}

pub fn lines(board: &Board) -> Vec<String> {
    let models = board.models.iter().filter_map(|(model, readings)| Some(pairs(model, readings.back()?)));
    board.trouble.iter().cloned().chain(models).map(|text| format!("{} {text}", board.url)).collect()
}

/// What is unknown is left out.
fn pairs(model: &str, reading: &Reading) -> String {
    let mut line = match model.contains([' ', '"', '=']) {
        true => format!("model={model:?}"),
        false => format!("model={model}"),
    };
    let mut add = |key: &str, unit: Unit, value: Option<f64>| {
        if value.is_some() {
            line += &format!(" {key}={}", unit.write(value));
        }
    };
    LOADS.iter().zip(reading.loads).for_each(|(figure, value)| add(figure.key, figure.unit, value));
    add("slots", Unit::Share, reading.slots);
    for (figure, values) in LATENCIES.iter().zip(reading.latencies) {
        for ((name, _), value) in QUANTILES.iter().zip(values) {
            add(&format!("{}_{name}", figure.key), figure.unit, value);
        }
    }
    add("stalled", Unit::Seconds, reading.stalled);
    line
}
