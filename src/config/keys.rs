//! Every key, described once. Reading, suggestions, printing, the JSON Schema and the manual follow this.

use std::time::Duration;

use super::kind::{Key, Kind, Names, Scalar, Section};
use super::rules;

const SWITCH: Kind = Kind::Scalar(Scalar::Switch);
const COUNT: Kind = Kind::Scalar(Scalar::Count { least: 1 });
const SIZE: Kind = Kind::Scalar(Scalar::Size);
const INTERVAL: Kind = Kind::Scalar(Scalar::Time { least: Duration::from_millis(10) });
const TIMEOUT: Kind = Kind::Scalar(Scalar::Time { least: Duration::from_millis(1) });
const WAIT: Kind = Kind::Scalar(Scalar::Time { least: Duration::ZERO });
const TEXT: Kind = Kind::Scalar(Scalar::Text);
const INPUT: Kind = Kind::Scalar(Scalar::Input);
const OUTPUT: Kind = Kind::Scalar(Scalar::Output);
const LISTEN: Kind = Kind::Scalar(Scalar::Listen);
const ENDPOINT: Kind = Kind::Scalar(Scalar::Endpoint);
const GLOBS: Kind = Kind::List(&TEXT);
const ATTRIBUTES: Kind = Kind::Map(Names::Attributes, Scalar::Text);

const fn key(name: &'static str, kind: Kind, meaning: &'static str) -> Key {
    Key { name, kind, meaning }
}

const fn choice(words: &'static [&'static str]) -> Kind {
    Kind::Scalar(Scalar::Choice(words))
}

const fn plain(parts: &'static [&'static [Key]]) -> Section {
    Section { parts, bare: None, rules: &[] }
}

pub static ROOT: Kind = Kind::Section(&SETTINGS);

#[rustfmt::skip]
static SETTINGS: Section = Section {
    parts: &[&[
        key("enabled", SWITCH, "`false`: stay up and healthy, and do nothing."),
        key("targets", Kind::List(&Kind::Section(&TARGET)), "The servers to scrape. A bare string is a `url`."),
        key("scrape", Kind::Section(&SCRAPE), "How often the servers are read."),
        key("metrics", Kind::Section(&METRICS), "Which metrics are made."),
        key("schemas", Kind::Section(&SCHEMAS), "Where the servers' metric names are described."),
        key("spans", Kind::Section(&SPANS), "Request spans that the server sends."),
        key("exporters", Kind::List(&Kind::Section(&EXPORTER)),
            "Where metrics are pushed. A bare string is an `endpoint`; `[]` pushes nowhere."),
        key("export", Kind::Section(&EXPORT), "When metrics are pushed."),
        key("limits", Kind::Section(&LIMITS), "Caps on what is taken in."),
        key("stats_log", Kind::Section(&STATS_LOG), "A periodic summary that needs no backend."),
        key("resource", ATTRIBUTES, "Resource attributes of every target."),
        key("state_dir", OUTPUT, "A folder in which totals and undelivered data survive a restart."),
        key("admin", Kind::Section(&ADMIN), "The sidecar's own HTTP routes."),
        key("log", Kind::Section(&LOG), "The sidecar's own messages."),
    ]],
    bare: None,
    rules: &[rules::distinct_targets, rules::distinct_listeners],
};

#[rustfmt::skip]
static TARGET: Section = Section {
    parts: &[
        &[
            key("url", Kind::Scalar(Scalar::TargetUrl),
                "The metrics page. `http://` and `/metrics` may be left out."),
            key("server", Kind::Scalar(Scalar::Server),
                "`vllm`, `triton`, `jetstream`, `sglang` or a server of your own schemas. `auto` recognises it."),
            key("version", Kind::Scalar(Scalar::Version),
                "The server's version, such as `\"0.10.2\"`. `auto` recognises it."),
            key("model", TEXT, "The model's name, for servers that name none."),
            key("attributes", ATTRIBUTES, "Resource attributes of this target alone."),
            key("discover", choice(&["none", "dns"]), "`dns`: every address behind the host's name is a target."),
        ],
        &ACCESS,
    ],
    bare: Some("url"),
    rules: &[rules::one_value_a_header],
};

#[rustfmt::skip]
static ACCESS: [Key; 4] = [
    key("headers", Kind::Map(Names::Headers, Scalar::HeaderValue), "Sent with each request. The values are never shown."),
    key("header_files", Kind::Map(Names::Headers, Scalar::Input),
        "Headers whose values are in files, read again when they rotate."),
    key("bearer_token_file", INPUT, "A token to send as `Authorization: Bearer`, read again when it rotates."),
    key("tls", Kind::Section(&TLS), "For `https` URLs."),
];

static TLS: Section = Section {
    parts: &[&[
        key("ca_file", INPUT, "PEM certificates to trust in place of the system's."),
        key("cert_file", INPUT, "A PEM client certificate; needs `key_file`."),
        key("key_file", INPUT, "The client certificate's PEM key."),
        key("server_name", TEXT, "The name to expect in the server's certificate, if not the URL's host."),
    ]],
    bare: None,
    rules: &[rules::certificate_with_key],
};

#[rustfmt::skip]
static SCRAPE: Section = plain(&[&[
    key("interval", INTERVAL, "While the server has work."),
    key("idle_interval", INTERVAL, "While nothing moves."),
    key("stats_off_interval", INTERVAL, "While the server answers with its statistics switched off."),
    key("timeout", TIMEOUT, "For one scrape. It may exceed the interval."),
    key("max_server_share", Kind::Scalar(Scalar::Share),
        "Slow answers stretch the interval to keep to this share of the time. 1 never does."),
    key("ask_version", SWITCH, "Ask the server's version route, once each time the server starts."),
    key("discover_interval", INTERVAL, "Between look-ups for targets with `discover: dns`."),
]]);

#[rustfmt::skip]
static METRICS: Section = plain(&[&[
    key("groups", Kind::Map(Names::Groups, Scalar::Switch),
        "Switches for the groups that the schemas assign. All are on but `runtime`."),
    key("exclude", GLOBS, "Globs of output metric names to leave out."),
    key("models", Kind::Section(&MODELS), "Which models are watched."),
    key("unmapped", choice(&["keep", "drop"]), "What becomes of families that no schema knows."),
    key("native_names", SWITCH, "Also export mapped metrics under the server's own names."),
    key("refine", GLOBS, "Globs of further histograms to refine."),
    key("synchronous_models", GLOBS, "Globs of Triton models whose request time is their whole latency."),
    key("operation", TEXT, "The value of `gen_ai.operation.name`."),
]]);

static MODELS: Section = plain(&[&[
    key("include", GLOBS, "Globs of the models to keep. Empty keeps all."),
    key("exclude", GLOBS, "Globs of the models to leave out."),
]]);

static SCHEMAS: Section = plain(&[&[key("dirs", Kind::List(&INPUT), "Folders of your own schema files.")]]);

static SPANS: Section = plain(&[&[
    key("listen", LISTEN, "Takes OTLP traces, by gRPC and HTTP on the one port."),
    key("hold", WAIT, "How long to wait for the spans of requests that a scrape has counted."),
    key("forward", Kind::Section(&FORWARD), "Where the spans are passed on. A bare string is an `endpoint`."),
]]);

pub static FORWARD: Section = Section {
    parts: &[
        &[
            key("endpoint", ENDPOINT, "Required. Over HTTP, a base URL for `/v1/traces`."),
            key("protocol", choice(&["http/protobuf", "grpc", "http/json"]), "How the spans are sent."),
        ],
        &DELIVERY,
        &ACCESS,
    ],
    bare: Some("endpoint"),
    rules: &[rules::traces_endpoint, rules::one_value_a_header],
};

#[rustfmt::skip]
static EXPORTER: Section = Section {
    parts: &[
        &[
            key("endpoint", ENDPOINT, "Over HTTP, a base URL for `/v1/metrics`. For `grpc` the default port is 4317."),
            key("protocol", choice(&["http/protobuf", "grpc", "http/json", "stdout"]), "How the metrics are sent."),
            key("temporality", choice(&["cumulative", "delta"]), "Running totals, or the change since the last push."),
            key("histograms", choice(&["explicit", "exponential", "server"]),
                "The buckets of refined histograms. `server` keeps the server's own."),
        ],
        &DELIVERY,
        &ACCESS,
        &[
            key("max_request_points", COUNT, "A push with more data points is split."),
            key("max_request_bytes", SIZE, "A larger push is split. Measured before compression."),
            key("max_queue_bytes", SIZE, "Undelivered data. A full queue gives up time resolution and keeps totals."),
        ],
    ],
    bare: Some("endpoint"),
    rules: &[rules::metrics_endpoint, rules::one_value_a_header],
};

static DELIVERY: [Key; 3] = [
    key("compression", choice(&["gzip", "none"]), "Of each request."),
    key("timeout", TIMEOUT, "For one request."),
    key("append_path", SWITCH, "`false`: `endpoint` is the whole URL, and nothing is added to it."),
];

static EXPORT: Section = plain(&[&[
    key("interval", INTERVAL, "Between pushes."),
    key("shutdown_timeout", WAIT, "How long a shutdown waits for the last push."),
]]);

static LIMITS: Section = plain(&[&[
    key("max_body_bytes", SIZE, "One scrape, also after decompression."),
    key("max_line_bytes", SIZE, "One line of a scrape."),
    key("max_labels", COUNT, "Labels on one series."),
    key(
        "max_series",
        COUNT,
        "Series of one target; a refined histogram counts as 4, and long labels, many buckets and quantiles as more. Unmapped ones have their own room of half this.",
    ),
    key("series_ttl", INTERVAL, "How long a series that has left the page is remembered."),
    key("max_connections", COUNT, "Open connections to one listener."),
    key("max_span_request_bytes", SIZE, "One request to `spans.listen`."),
    key("max_held_spans", COUNT, "Spans waiting to be matched with a scrape."),
]]);

static STATS_LOG: Section = plain(&[&[
    key("line", SWITCH, "Log each model's summary as one line, at level `info`."),
    key("file", OUTPUT, "A JSON Lines file for the summaries and, with spans, each request."),
    key("interval", INTERVAL, "Between summaries."),
    key("max_file_bytes", SIZE, "The size at which the file is rotated."),
    key("keep_files", Kind::Scalar(Scalar::Count { least: 0 }), "Rotated files to keep."),
]]);

static ADMIN: Section = plain(&[&[key(
    "listen",
    LISTEN,
    "Serves `/healthz`, `/readyz`, `/status`, `/metrics` and `POST /flush`.",
)]]);

static LOG: Section =
    plain(&[&[key("level", choice(&["error", "warn", "info", "debug"]), "The least that is logged.")]]);
