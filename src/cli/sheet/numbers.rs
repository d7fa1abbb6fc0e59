//! Figures as people read them. One that is unknown is a dash.

use bytesize::ByteSize;

/// Three significant digits, and every digit of a whole number.
pub fn number(value: Option<f64>) -> String {
    match value.filter(|value| value.is_finite()) {
        None => "-".to_owned(),
        Some(value) if value != 0.0 && !(1e-4..1e12).contains(&value.abs()) => format!("{value:.2e}"),
        Some(value) if value.fract() == 0.0 => format!("{value:.0}"),
        Some(value) => format!("{value:.*}", (2.0 - value.abs().log10().floor()).max(0.0) as usize),
    }
}

/// As [`number`], but bytes get their unit.
pub fn quantity(value: Option<f64>, unit: &str) -> String {
    match value {
        Some(bytes) if unit == "By" && (0.0..1e18).contains(&bytes) => {
            ByteSize(bytes.round() as u64).to_string()
        }
        _ => number(value),
    }
}

/// A share, with more decimals near 0 and 1, so that one miss in 10,000 does not read as none.
pub fn percent(share: Option<f64>) -> String {
    let Some(share) = share.filter(|share| share.is_finite()) else { return "-".to_owned() };
    let from_edge = 100.0 * share.min(1.0 - share);
    let decimals = if from_edge > 0.0 { (-from_edge.log10() - 1e-6).ceil().clamp(1.0, 6.0) } else { 1.0 };
    format!("{:.*}%", decimals as usize, share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_and_shares_are_readable() {
        assert_eq!(quantity(Some(80.0 * 1024f64.powi(3)), "By"), "80.0 GiB");
        let shares = [0.0, 0.5, 0.999, 0.9999, 0.00002, 1.0].map(|share| percent(Some(share)));
        assert_eq!(shares, ["0.0%", "50.0%", "99.9%", "99.99%", "0.002%", "100.0%"]);
    }
}
