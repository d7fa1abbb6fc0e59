//! CPU and memory of the release binary, beside vmagent's. `docs/overhead.md` has the method.
//!
//! Usage: `cargo bench --bench overhead -- RECORDING [PART...]`

mod fleet;
mod hostile;
mod mocks;
mod pages;
mod process;

use std::io;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::thread::sleep;
use std::time::Duration;

use mocks::{Mock, Pages};
use pages::Recorded;
use process::Process;

const WARM_UP: Duration = Duration::from_secs(10);
const SECONDS: u32 = 60;
const SOAK_SCRAPES: u64 = 1_000_000;

/// What a program cost over `SECONDS`; memory is the mean of a reading each second.
struct Cost {
    scrapes: u64,
    pushes: u64,
    cpu_ms: f64,
    anonymous: f64,
    resident: f64,
}

struct Testbed {
    server: Mock,
    backend: Mock,
    targets: usize,
    folder: tempfile::TempDir,
}

impl Testbed {
    fn new(pages: Pages, targets: usize) -> io::Result<Self> {
        Ok(Self {
            server: Mock::server(pages)?,
            backend: Mock::backend()?,
            targets,
            folder: tempfile::tempdir()?,
        })
    }

    fn infertap(&self, set: &[&str]) -> io::Result<Process> {
        let mut command = Command::new(process::infertap());
        command.current_dir(self.folder.path());
        command.args(["run", "--set=export.interval=1s", "--set=admin.listen=127.0.0.1:0"]);
        command.arg(format!("--otlp-endpoint=http://{}", self.backend.address));
        command.args(
            (0..self.targets).map(|nth| format!("--target=http://{}/{nth}/metrics", self.server.address)),
        );
        Process::start(command.args(set.iter().map(|set| format!("--set={set}"))))
    }

    fn vmagent(&self) -> io::Result<Process> {
        let program =
            std::env::var_os("VMAGENT").ok_or_else(|| io::Error::other("set VMAGENT to vmagent's path"))?;
        let target = |nth| {
            let labels = format!("{{__metrics_path__: /{nth}/metrics, instance: '{nth}'}}");
            format!("{{targets: ['{}'], labels: {labels}}}", self.server.address)
        };
        let targets = (0..self.targets).map(target).collect::<Vec<_>>().join(", ");
        let settings =
            format!("scrape_configs: [{{job_name: vllm, scrape_interval: 1s, static_configs: [{targets}]}}]");
        std::fs::write(self.folder.path().join("scrape.yaml"), settings)?;
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        command.args([
            "-promscrape.config=scrape.yaml",
            "-httpListenAddr=127.0.0.1:0",
            "-remoteWrite.flushInterval=1s",
        ]);
        Process::start(command.arg(format!("-remoteWrite.url=http://{}/api/v1/write", self.backend.address)))
    }

    fn measure(&self, title: &str, process: &Process) -> io::Result<Cost> {
        sleep(WARM_UP);
        let scrapes_before = self.server.answered();
        let pushes_before = self.backend.answered();
        let cpu_before = process.cpu()?;
        let mut anonymous = 0.0;
        let mut resident = 0.0;
        for _ in 0..SECONDS {
            sleep(Duration::from_secs(1));
            anonymous += process.mebibytes("RssAnon:")? / f64::from(SECONDS);
            resident += process.mebibytes("VmRSS:")? / f64::from(SECONDS);
        }
        let cpu_ms = process.cpu()?.saturating_sub(cpu_before).as_secs_f64() * 1000.0;
        let scrapes = self.server.answered() - scrapes_before;
        let pushes = self.backend.answered() - pushes_before;
        let cost = Cost { scrapes, pushes, cpu_ms, anonymous, resident };
        println!("{title:<36}{cost}");
        Ok(cost)
    }
}

impl Cost {
    fn cpu_ms_per_scrape(&self) -> f64 {
        self.cpu_ms / self.scrapes as f64
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { scrapes, pushes, cpu_ms, anonymous, resident } = self;
        let each = if *scrapes == 0 { "-".into() } else { format!("{:.3}", self.cpu_ms_per_scrape()) };
        write!(out, "{scrapes:>8}{pushes:>8}{cpu_ms:>10.1}{each:>11}{anonymous:>10.1}{resident:>10.1}")
    }
}

fn measure_infertap(title: &str, pages: Recorded, targets: usize, set: &[&str]) -> io::Result<Cost> {
    let testbed = Testbed::new(pages.replay(), targets)?;
    testbed.measure(title, &testbed.infertap(set)?)
}

/// Returns whether infertap keeps to a fifth of vmagent's CPU and half its anonymous memory.
fn compare(pages: &Recorded) -> io::Result<bool> {
    let mut passes = true;
    for targets in [1, 100] {
        let ours = measure_infertap(&format!("infertap, {targets} target(s)"), pages.clone(), targets, &[])?;
        let testbed = Testbed::new(pages.clone().replay(), targets)?;
        let theirs = testbed.measure(&format!("vmagent, {targets} target(s)"), &testbed.vmagent()?)?;
        let cpu = ours.cpu_ms_per_scrape() / theirs.cpu_ms_per_scrape();
        let memory = ours.anonymous / theirs.anonymous;
        println!(
            "  infertap takes {:.0}% of vmagent's CPU and {:.0}% of its memory",
            cpu * 100.0,
            memory * 100.0
        );
        passes &= cpu <= 0.2 && memory <= 0.5 && ours.pushes > 0 && (targets > 1 || ours.resident <= 12.0);
    }
    Ok(passes)
}

fn scale(pages: &Recorded) -> io::Result<bool> {
    let usual = measure_infertap("100 targets", pages.clone(), 100, &[])?.cpu_ms_per_scrape();
    let many = measure_infertap("1000 targets", pages.clone(), 1000, &[])?.cpu_ms_per_scrape();
    let large =
        measure_infertap("100 targets, ten times the page", pages.times(10), 100, &[])?.cpu_ms_per_scrape();
    Ok(many <= usual * 1.25 && large <= usual * 10.0)
}

fn toggles(pages: &Recorded) -> io::Result<bool> {
    const USUAL: &str = "export.interval=10s";
    measure_infertap("defaults: a push every 10 s", pages.clone(), 1, &[USUAL])?;
    measure_infertap("state_dir", pages.clone(), 1, &[USUAL, "state_dir=state"])?;
    measure_infertap("latency group off", pages.clone(), 1, &[USUAL, "metrics.groups.latency=false"])?;
    measure_infertap("histograms: server", pages.clone(), 1, &[USUAL, "exporters.0.histograms=server"])?;
    measure_infertap("an idle server", pages.first_only(), 1, &[USUAL])?;
    measure_infertap("a server with its stats off", pages.runtime_only(), 1, &[USUAL])?;
    let off = measure_infertap("enabled: false", pages.clone(), 1, &["enabled=false"])?;
    Ok(off.cpu_ms == 0.0 && off.scrapes + off.pushes == 0 && off.resident <= 8.0)
}

/// Returns whether memory at the end is within a tenth of that after the first fifth.
fn soak(pages: &Recorded) -> io::Result<bool> {
    let testbed = Testbed::new(pages.clone().replay_with_new_models(), 40)?;
    let fast = ["scrape.interval=10ms", "scrape.idle_interval=10ms", "scrape.max_server_share=1"];
    let process = testbed
        .infertap(&[&fast[..], &["limits.series_ttl=2s", "exporters.0.temporality=delta"]].concat())?;
    let mut peaks = Vec::new();
    for fifth in 1..=5 {
        let mut peak = 0f64;
        while testbed.server.answered() < SOAK_SCRAPES * fifth / 5 {
            sleep(Duration::from_millis(200));
            peak = peak.max(process.mebibytes("RssAnon:")?);
        }
        println!("up to {:>7} scrapes: at most {peak:.1} MiB anonymous", SOAK_SCRAPES * fifth / 5);
        peaks.push(peak);
    }
    Ok(peaks[4] <= peaks[0] * 1.1)
}

fn main() -> io::Result<ExitCode> {
    type Part = fn(&Recorded) -> io::Result<bool>;
    let parts: [(&str, Part); 7] = [
        ("compare", compare),
        ("scale", scale),
        ("toggles", toggles),
        ("soak", soak),
        ("hostile", |_| hostile::hostile()),
        ("floods", hostile::floods),
        ("fleet", fleet::fleet),
    ];
    let arguments: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let Some((recording, chosen)) = arguments.split_first() else {
        let names = parts.map(|(name, _)| format!("[{name}]")).join(" ");
        println!("usage: cargo bench --bench overhead -- RECORDING {names}");
        return Ok(ExitCode::SUCCESS);
    };
    let pages = Recorded::read(Path::new(recording))?;
    println!("Pages of {} bytes; {SECONDS} s each; memory in MiB", pages.mean_bytes());
    println!("{:<36} scrapes  pushes    CPU ms  ms/scrape anonymous  resident", "");
    let mut passes = true;
    for (name, part) in
        parts.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        let passed = part(&pages)?;
        println!("{name}: {}\n", if passed { "within the bar" } else { "MISSED" });
        passes &= passed;
    }
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
