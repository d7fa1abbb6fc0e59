//! Scrapes a target a few times, and judges how that went.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::diagnosis::{Status, Subject};
use super::wait::{MAX_WAIT, join_in_order};
use super::{discovery, histograms, page};
use crate::config::{self, Discover, Layout, Settings};
use crate::engine::setup::Setup;
use crate::engine::{Engine, Repair};
use crate::model::clock;
use crate::model::text::Printable;
use crate::scrape::{Cadence, Description, ScrapeError, Scraper, Target};

/// Two workers that answer at random are unlikely to hide for this many scrapes.
const SCRAPES: usize = 8;
/// The fewest that can show a counter falling twice.
const ENOUGH_SCRAPES: usize = 4;
const PAUSE: Duration = Duration::from_millis(100);
/// No scrape starts later than this.
const BUDGET: Duration = Duration::from_secs(4);
const MAX_EXAMINED: usize = 64;

pub async fn check(setup: Rc<Setup>, target: config::Target) -> Vec<Subject> {
    let mut subject = Subject::new("target", &target.url);
    let mut found = match target.discover {
        Discover::None => return vec![examine(setup, Description::fixed(&target)).await],
        Discover::Dns => discovery::check_dns(target, &mut subject).await,
        Discover::Kubernetes => discovery::check_pods(&target, &setup.settings, &mut subject).await,
    };
    if found.len() > MAX_EXAMINED {
        let message = format!("of {} targets, {MAX_EXAMINED} are checked", found.len());
        subject.note("discovery", message, "give any other's URL to check it");
        found.truncate(MAX_EXAMINED);
    }
    let examined = join_in_order(found.into_iter().map(|each| examine(setup.clone(), each))).await;
    [subject].into_iter().chain(examined).collect()
}

async fn examine(setup: Rc<Setup>, description: Description) -> Subject {
    let url = &description.settings.url;
    let mut subject = Subject::new("target", url);
    subject.address = description.address.map(|ip| SocketAddr::new(ip, url.port()).to_string());
    subject.pod = description.pod.as_ref().map(|pod| Printable(&pod.name).to_string());
    let mut settings = setup.settings.clone();
    settings.scrape.timeout = settings.scrape.timeout.min(MAX_WAIT);
    // A server's whole history says more about its buckets than the next second would.
    let engine = setup.engine(&description.settings, clock::now()).counting_from_zero();
    let mut target = Target::new(&description, &setup, Cadence::Steady, engine);
    let fail = |subject: &mut Subject, error: ScrapeError| {
        let text = error.explain(&setup.catalog, description.settings.server.as_deref());
        subject.add_message(
            Status::Problem,
            "reachable",
            &text,
            "check the target's URL and its access settings",
        );
    };

    let started = Instant::now();
    let mut body = Vec::new();
    // There is no second try: reading some servers' JSON empties it.
    if let Err(error) = Scraper::new(&settings, &description).inspect(&mut target, &mut body).await {
        fail(&mut subject, error);
        return subject;
    }
    let size = bytesize::ByteSize(body.len() as u64);
    subject.ok("reachable", format!("answers with {size} in {} ms", started.elapsed().as_millis()));
    target.engine.release_all();
    let snapshot = target.engine.snapshot(Layout::Server, clock::now());
    page::check(target.engine.recognition(), &snapshot, &description.settings, &mut subject);
    histograms::check(&snapshot, &mut subject);

    match scrape_again(&settings, &description, &mut target, started).await {
        Ok(repeats) => judge_counters(&target.engine, &repeats, &mut subject),
        Err(error) => fail(&mut subject, error),
    }
    judge_incidents(&target.engine, &mut subject);
    subject
}

struct Repeats {
    scrapes: usize,
    /// Those in which a counter was lower than before.
    falls: usize,
}

async fn scrape_again(
    settings: &Settings,
    description: &Description,
    target: &mut Target,
    started: Instant,
) -> Result<Repeats, ScrapeError> {
    let mut repeats = Repeats { scrapes: 1, falls: 0 };
    let mut body = Vec::new();
    while repeats.scrapes < SCRAPES && started.elapsed() < BUDGET {
        sleep(PAUSE).await;
        let resets = target.engine.repairs().of(Repair::Reset);
        // A new scraper each time, since a connection that is kept would always lead to the same worker.
        Scraper::new(settings, description).inspect(target, &mut body).await?;
        repeats.scrapes += 1;
        repeats.falls += usize::from(target.engine.repairs().of(Repair::Reset) > resets);
    }
    Ok(repeats)
}

fn judge_counters(engine: &Engine, Repeats { scrapes, falls }: &Repeats, subject: &mut Subject) {
    if *falls > 1 || engine.repairs().of(Repair::Flapping) > 0 {
        let advice = Repair::Flapping.advice().unwrap_or_default();
        subject.add_message(Status::Problem, "counters", advice, "scrape each worker by its own address");
    } else if *falls == 1 {
        let remedy = "run doctor again: a restart shows once, several workers at one URL every time";
        subject.note("counters", "counters fell once", remedy);
    } else if *scrapes < ENOUGH_SCRAPES {
        let message = format!("answers are slow, and {scrapes} are too few to tell whether counters jump");
        subject.note("counters", message, "check the server's load");
    } else {
        subject.ok("counters", format!("no counter fell in {scrapes} scrapes"));
    }
}

/// What the engine had to drop is a problem; what it could fix is not.
fn judge_incidents(engine: &Engine, subject: &mut Subject) {
    for warning in engine.unused_settings() {
        subject.add_message(Status::Note, "unused", warning, "correct it, or take it out");
    }
    for warning in engine.warnings().filter(|warning| warning.reason != <&str>::from(Repair::Flapping)) {
        let status = if warning.is_drop { Status::Problem } else { Status::Note };
        subject.add_message(status, warning.reason, warning.advice, "see the server's log");
    }
}
