//! A line for each model at each update, for pipes, files and logs.

use std::io::{self, Write};
use std::time::SystemTime;

use super::columns::{LATENCIES, LOADS, ModelRow, QUANTILES, Unit, format_attainment};
use super::target_view::{TargetView, TargetViews};
use super::watch::Updates;

pub async fn show(views: &TargetViews, mut updates: Updates) -> io::Result<()> {
    while let Some(key) = updates.recv().await {
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        for line in views.borrow().iter().filter(|view| view.key == key).flat_map(lines) {
            writeln!(io::stdout(), "{time} {line}")?;
        }
    }
    Ok(())
}

pub fn lines(view: &TargetView) -> Vec<String> {
    let models = view.models.iter().filter_map(|(model, rows)| Some(key_values(model, rows.back()?)));
    view.problem.iter().cloned().chain(models).map(|text| format!("{} {text}", view.label)).collect()
}

/// Writes `key=value` pairs. What is unknown is left out.
fn key_values(model: &str, row: &ModelRow) -> String {
    let mut line =
        if model.contains([' ', '"', '=']) { format!("model={model:?}") } else { format!("model={model}") };
    let mut add = |key: &str, unit: Unit, value: Option<f64>| {
        if value.is_some() {
            line += &format!(" {key}={}", unit.format(value));
        }
    };
    for (column, value) in LOADS.iter().zip(row.loads) {
        add(column.key, column.unit, value);
    }
    add("slots", Unit::Share, row.slots);
    for (column, values) in LATENCIES.iter().zip(row.latencies) {
        for ((name, _), value) in QUANTILES.iter().zip(values) {
            add(&format!("{}_{name}", column.key), column.unit, value);
        }
    }
    add("stalled", Unit::Seconds, row.stalled);
    for (name, attainment) in &row.objectives {
        if let share @ Some(_) = attainment.share() {
            line += &format!(" slo_{}={}", name.replace([' ', '"', '='], "_"), format_attainment(share));
        }
    }
    line
}
