//! Chooses a page's format from a request's `Accept` header, by RFC 9110, section 12.5.1.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Protobuf,
}

/// The media ranges that cover the text format, the most specific first.
const TEXT_RANGES: [&str; 3] = ["text/plain", "text/*", "*/*"];

impl Format {
    /// Protobuf only for a scraper that names it, and weighs it no less than text.
    pub fn negotiate<'a>(accept: impl Iterator<Item = &'a str>) -> Self {
        let ranges: Vec<_> = accept.flat_map(|line| line.split(',')).map(MediaRange).collect();
        let weight = |is_meant: &dyn Fn(&MediaRange) -> bool| {
            ranges.iter().filter(|range| is_meant(range)).map(MediaRange::weight).reduce(f64::max)
        };
        let text = TEXT_RANGES.iter().find_map(|name| weight(&|range| range.is(name))).unwrap_or(0.0);
        let protobuf = weight(&|range| {
            range.is("application/vnd.google.protobuf")
                && range.parameter("proto") == Some("io.prometheus.client.MetricFamily")
                && range.parameter("encoding") == Some("delimited")
        });
        if protobuf.is_some_and(|weight| weight > 0.0 && weight >= text) {
            Self::Protobuf
        } else {
            Self::Text
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
            }
        }
    }
}

/// A media type and its parameters, such as `text/plain;version=0.0.4;q=0.3`.
struct MediaRange<'a>(&'a str);

impl MediaRange<'_> {
    fn is(&self, media_type: &str) -> bool {
        self.0.split(';').next().is_some_and(|own| own.trim().eq_ignore_ascii_case(media_type))
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        let mut parameters = self.0.split(';').filter_map(|parameter| parameter.split_once('='));
        let (_, value) = parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches('"'))
    }

    /// A `q` that is no number counts as a refusal.
    fn weight(&self) -> f64 {
        self.parameter("q").map_or(1.0, |q| q.parse().unwrap_or(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::Format::{Protobuf, Text};
    use super::*;

    #[test]
    fn protobuf_goes_only_to_those_who_prefer_it_to_text() {
        let protobuf =
            "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited";
        let open = "application/openmetrics-text;version=1.0.0";
        for (accept, expected) in [
            (String::new(), Text),
            ("*/*".into(), Text),
            (format!("{open};q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"), Text),
            (format!("{protobuf};q=0.5,{open};q=0.4,text/plain;version=0.0.4;q=0.2,*/*;q=0.1"), Protobuf),
            (format!("{open};q=0.5,{protobuf};q=0.4,text/plain;q=0.3"), Protobuf),
            (format!("{protobuf};q=0.3, text/plain;version=1.0.0;q=0.2, text/plain;q=0.4"), Text),
            (format!("{protobuf};q=0.3, text/*"), Text),
            (format!("{protobuf};q=0.3, text/plain;q=0.1, */*"), Protobuf),
            (format!("{protobuf}, */*"), Protobuf),
            (format!("{protobuf};q=0"), Text),
            (format!("{protobuf};q=NaN"), Text),
            (protobuf.replace("delimited", "text"), Text),
            ("application/vnd.google.protobuf".into(), Text),
            (
                protobuf.replace("app", "APP").replace("encoding=delimited", " Encoding=\"delimited\" "),
                Protobuf,
            ),
        ] {
            assert_eq!(Format::negotiate([accept.as_str()].into_iter()), expected, "{accept}");
        }
        assert_eq!(Format::negotiate(["text/plain;q=0.5", protobuf].into_iter()), Protobuf);
    }
}
