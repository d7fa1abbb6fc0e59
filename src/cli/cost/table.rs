//! The estimate, for a terminal.

use std::fmt::{self, Display, Formatter};

use super::estimate::{Estimate, Output};
use crate::model::text::Printable;

const LARGEST: usize = 10;

impl Display for Estimate {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let plural = if self.targets == 1 { "" } else { "s" };
        write!(out, "{} target{plural}, sent every {} s", self.targets, self.interval_seconds)?;
        if self.not_counted > 0 {
            write!(out, "; {} more could not be read", self.not_counted)?;
        }
        writeln!(
            out,
            "\n\n{:34}{:>8}{:>18}{:>22}",
            "", "Series", "Samples a minute", "OTLP points a minute"
        )?;
        let direct = &self.direct;
        writeln!(out, "{:34}{:>8}{:>18.0}", "A direct scrape", direct.series, direct.samples_per_minute)?;
        for output in &self.outputs {
            let Output { series, samples_per_minute, points_per_minute, .. } = output;
            writeln!(
                out,
                "{:34}{series:>8}{samples_per_minute:>18.0}{points_per_minute:>22.0}",
                title(output)
            )?;
        }
        writeln!(out, "{:34}{:>8}", "infertap's own, besides", self.own_series)?;
        self.outputs.iter().try_for_each(|output| write_details(out, output))
    }
}

fn title(output: &Output) -> String {
    format!("{}, {:?}", output.name, output.histograms).to_lowercase()
}

fn write_details(out: &mut Formatter<'_>, output: &Output) -> fmt::Result {
    let largest = || output.metrics.iter().take(LARGEST);
    let heading = format!("Largest in {}", output.name);
    let width = largest().map(|metric| metric.name.len()).fold(heading.len(), usize::max);
    writeln!(out, "\n{heading:width$}{:>8}  To cut it", "Series")?;
    for metric in largest() {
        let setting = Printable(metric.setting.as_deref().unwrap_or("-"));
        writeln!(out, "{:width$}{:>8}  {setting}", Printable(&metric.name), metric.series)?;
    }
    if output.victoriametrics_series != output.series {
        writeln!(
            out,
            "\nA native histogram counts as one series. VictoriaMetrics stores each occupied bucket instead:\n\
             {} series for these pages, and more as latencies vary. There, use histograms: compact.",
            output.victoriametrics_series
        )?;
    }
    Ok(())
}
