//! Settings are tested from outside: text in, effective settings or messages out.

mod auth;
mod changes;
mod declarations;
mod files;
mod layers;
mod objectives;
mod published;
mod secrets;
mod standard_variables;
mod values;

use clap::Parser;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    overrides: Overrides,
}

/// What a user hands to the program.
#[derive(Default)]
struct Given {
    file: Option<(String, Vec<u8>)>,
    variables: Vec<(String, String)>,
    arguments: Vec<String>,
}

fn nothing() -> Given {
    Given::default()
}

fn file(name: &str, contents: impl AsRef<[u8]>) -> Given {
    Given { file: Some((name.to_owned(), contents.as_ref().to_vec())), ..nothing() }
}

fn yaml(text: &str) -> Given {
    file("s.yaml", text)
}

impl Given {
    fn var(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    fn flag(mut self, flag: &str, value: &str) -> Self {
        self.arguments.extend([flag.to_owned(), value.to_owned()]);
        self
    }

    fn set(self, assignment: &str) -> Self {
        self.flag("--set", assignment)
    }

    /// Messages name the file without its temporary folder.
    fn load(&self) -> Result<Loaded, Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let arguments = std::iter::once("infertap").chain(self.arguments.iter().map(String::as_str));
        let mut overrides = Command::try_parse_from(arguments).unwrap().overrides;
        if let Some((name, contents)) = &self.file {
            std::fs::write(overrides.config.insert(folder.path().join(name)), contents).unwrap();
        }
        load(&overrides, &self.variables.iter().cloned().collect()).map_err(|errors| {
            let text = errors.to_string().replace(&format!("{}/", folder.path().display()), "");
            text.lines().map(str::to_owned).collect()
        })
    }

    #[track_caller]
    fn settings(&self) -> Settings {
        self.load().unwrap().settings
    }

    #[track_caller]
    fn exporter(&self) -> Exporter {
        self.settings().exporters.remove(0)
    }

    #[track_caller]
    fn endpoint(&self) -> String {
        self.exporter().destination.endpoint.expose().to_string()
    }

    #[track_caller]
    fn warnings(&self) -> Vec<String> {
        self.load().unwrap().warnings
    }

    #[track_caller]
    fn errors(&self) -> Vec<String> {
        self.load().unwrap_err()
    }

    /// There is exactly one error, and it says this.
    #[track_caller]
    fn refused(&self, words: &str) {
        let errors = self.errors();
        assert!(errors.len() == 1 && errors[0].contains(words), "no lone `{words}` in {errors:#?}");
    }

    /// There is exactly one warning, and it says this.
    #[track_caller]
    fn warned(&self, words: &str) {
        let warnings = self.warnings();
        assert!(warnings.len() == 1 && warnings[0].contains(words), "no lone `{words}` in {warnings:#?}");
    }
}

#[test]
fn the_defaults_are_the_published_ones() {
    let published = yaml(
        "
enabled: true
targets:
  - {url: 'http://127.0.0.1:8000/metrics', server: auto, version: auto, model: null, attributes: {}, discover: none}
scrape: {interval: 1s, idle_interval: 5s, timeout: 5s, max_server_share: 0.2, stats_off_interval: 30s,
  ask_version: true, discover_interval: 10s}
metrics: {groups: {runtime: false}, unmapped: keep, synchronous_models: [], native_names: false, operation: chat}
schemas: {dirs: []}
spans: {listen: null, hold: 15s, forward: null}
exporters:
  - {endpoint: 'http://127.0.0.1:4318', protocol: http/protobuf, temporality: cumulative, histograms: explicit,
     compression: gzip, headers: {}, timeout: 10s, max_request_points: 1000, max_request_bytes: 500kB,
     max_queue_bytes: 8MiB}
export: {interval: 10s, shutdown_timeout: 5s}
limits: {max_body_bytes: 16MiB, max_line_bytes: 64KiB, max_labels: 128, max_series: 10000, series_ttl: 10m,
  max_connections: 64, max_span_request_bytes: 8MiB, max_held_spans: 20000}
stats_log: {line: false, file: null, interval: 10s, max_file_bytes: 16MiB, keep_files: 3}
resource: {}
state_dir: null
admin: {listen: '127.0.0.1:9464'}
log: {level: info}
",
    );
    let defaults = Loaded { settings: Settings::default(), warnings: Vec::new() };
    assert_eq!(published.load().unwrap(), defaults);
    assert_eq!(nothing().load().unwrap(), defaults);
    assert_eq!(yaml(&defaults.settings.to_canonical_yaml()).load().unwrap(), defaults);
}
