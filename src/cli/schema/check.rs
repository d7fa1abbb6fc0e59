//! `check`: one page against its schema.

use std::collections::BTreeMap;
use std::io::{self, Read};

use serde_json::json;

use super::answer::{Answer, FORMAT};
use super::text::Text;
use crate::cli::support::{Failure, block_on, load};
use crate::config::{self, Overrides};
use crate::engine::Engine;
use crate::engine::setup::Setup;
use crate::model::clock;
use crate::model::text::Printable;
use crate::schema::{Recognition, StatsState};
use crate::scrape::{Cadence, Description, ScrapeError, Scraper, Target};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  infertap schema check http://127.0.0.1:8000/metrics
  infertap schema check saved.prom --server vllm --version 0.11.0
  curl -s 127.0.0.1:8002/metrics | infertap schema check - --json")]
pub struct Check {
    /// A metrics URL, a saved page, or - for standard input
    #[arg(value_name = "URL|FILE")]
    page: String,
    /// Hold the page to this server's schema [default: recognised from the page]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Hold the page to this release [default: recognised from the page and the server's /version]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,
}

impl Check {
    pub fn answer(&self, mut overrides: Overrides) -> Result<Answer, Failure> {
        let is_url = self.page.contains("://");
        // A saved page has nothing to do with the configured targets or their pins.
        overrides.target = vec![if is_url { &self.page } else { "http://localhost/metrics" }.to_owned()];
        let setup = load(&overrides)?;
        let mut target =
            setup.settings.targets.first().cloned().ok_or_else(|| Failure::usage("name a page"))?;
        let pinned = |flag: &Option<String>| flag.clone().filter(|text| text != "auto");
        target.server = pinned(&self.server).or(target.server);
        target.version = pinned(&self.version).or(target.version);
        let version = target.version.as_deref();
        setup.catalog.check_pins(target.server.as_deref(), version).map_err(Failure::usage)?;
        let mut engine = setup.engine(&target, clock::now());
        if is_url {
            engine = block_on(scrape(&setup, &target, engine))?;
        } else {
            let failed = |problem| Failure::failed(format!("{}: {problem}", Printable(&self.page)));
            let body = read(&self.page, setup.settings.limits.max_body_bytes)
                .map_err(|error| failed(error.to_string()))?;
            let body = page_of_listing(&body).map_or(body, String::into_bytes);
            let explained =
                |error| ScrapeError::Page(error).explain(&setup.catalog, target.server.as_deref());
            engine.ingest(&body, "", clock::now()).map_err(|error| failed(explained(error)))?;
        }
        let recognised = engine.recognition().server();
        setup.catalog.check_pins(recognised, version).map_err(Failure::usage)?;
        Ok(judge(engine.recognition()))
    }
}

async fn scrape(setup: &Setup, settings: &config::Target, engine: Engine) -> Result<Engine, Failure> {
    let failed = |problem: String| Failure::failed(format!("{}: {}", settings.url, Printable(&problem)));
    let description = Description::fixed(settings);
    let mut target = Target::new(&description, setup, Cadence::Steady, engine);
    let mut body = Vec::new();
    let scraped = Scraper::new(&setup.settings, &description).inspect(&mut target, &mut body).await;
    scraped.map_err(|error| failed(error.explain(&setup.catalog, settings.server.as_deref())))?;
    // The version is asked for after the page, so the page is read again with the version known.
    target.engine.ingest(&body, "", clock::now()).map_err(|error| failed(error.to_string()))?;
    Ok(target.engine)
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("the page is over {0} bytes; raise limits.max_body_bytes")]
    TooLarge(usize),
    #[error("cannot read it ({0}); name a saved page, or a URL with its http://")]
    Io(#[from] io::Error),
}

fn read(path: &str, max_bytes: usize) -> Result<Vec<u8>, ReadError> {
    let mut body = Vec::new();
    let mut fill =
        |from: &mut dyn Read| from.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut body);
    let length = match path {
        "-" => fill(&mut io::stdin()),
        _ => std::fs::File::open(path).and_then(|mut file| fill(&mut file)),
    };
    if length? > max_bytes {
        return Err(ReadError::TooLarge(max_bytes));
    }
    Ok(body)
}

/// A page for a list of `NAME TYPE` lines, which is how upgrade tests often keep a release's names.
fn page_of_listing(body: &[u8]) -> Option<String> {
    let lines = std::str::from_utf8(body).ok()?.lines().map(str::trim);
    let families = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (name, kind) = line.split_once([' ', '\t'])?;
        let suffix = match kind.trim() {
            "counter" | "gauge" => "",
            "histogram" | "summary" => "_count",
            _ => return None,
        };
        Some(format!("# TYPE {name} {kind}\n{name}{suffix} 0\n"))
    });
    families.collect::<Option<String>>().filter(|page| !page.is_empty())
}

fn judge(recognition: &Recognition) -> Answer {
    let Recognition { variant, coverage, switches, notices, roles, .. } = recognition;
    let stats_off = recognition.stats() != StatsState::On;
    let has_failed = stats_off || !coverage.missing.is_empty();
    let mut text = Text::default();
    if recognition.schema.is_none() {
        text.line("No schema knows this server. To hold it to one, give --server.");
    }
    for (schema, part) in recognition.parts() {
        let version = part.version.as_deref().unwrap_or("of any release");
        let variant = part.variant.as_ref().map(|variant| format!(" ({variant})")).unwrap_or_default();
        text.line(&format!("{} {version}{variant}", schema.facts.title));
    }
    if let Some(role) = roles.of_page {
        text.line(&format!("Role: {}", role.as_str()));
    }
    text.list("Mapped", &coverage.mapped);
    let mut by_flag: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (family, flag) in &coverage.behind_flag {
        by_flag.entry(flag).or_default().push(family);
    }
    for (flag, families) in by_flag {
        text.list(&format!("Absent without {flag}"), &families);
    }
    text.list("Unmapped, so passed through", &coverage.unmapped);
    text.list("Undeclared labels, so kept as attributes", &recognition.undeclared_labels);
    text.list("Deprecated", &coverage.deprecated);
    text.list("Expected and missing", &coverage.missing);
    let advice: Vec<_> = notices.iter().chain(switches).collect();
    for advice in &advice {
        text.paragraph(advice);
    }
    let verdict = match (stats_off, has_failed) {
        (true, _) => "FAILED, statistics are off",
        (false, true) => "FAILED",
        (false, false) => "OK",
    };
    text.paragraph(&format!(
        "{verdict}: {} missing, {} mapped, {} unmapped, {} deprecated, {} behind a flag.",
        coverage.missing.len(),
        coverage.mapped.len(),
        coverage.unmapped.len(),
        coverage.deprecated.len(),
        coverage.behind_flag.len(),
    ));
    let behind_flag: Vec<_> =
        coverage.behind_flag.iter().map(|(family, flag)| json!({"family": family, "flag": flag})).collect();
    let json = json!({
        "format": FORMAT,
        "ok": !has_failed,
        "server": recognition.server(),
        "schemas": recognition.parts().map(|(schema, _)| &schema.server).collect::<Vec<_>>(),
        "role": roles.of_page,
        "version": recognition.server_version(),
        "variant": variant,
        "stats_off": stats_off,
        "advice": advice,
        "missing": coverage.missing,
        "deprecated": coverage.deprecated,
        "unmapped": coverage.unmapped,
        "undeclared_labels": recognition.undeclared_labels,
        "mapped": coverage.mapped,
        "behind_flag": behind_flag,
    });
    Answer { text, json, has_failed }
}
