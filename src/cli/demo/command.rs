//! The flags of `demo`, and the loop that runs it.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use prost::Message;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};

use super::receiver::Receiver;
use super::table::{Truth, render};
use crate::cli::simulation::{LiveServer, Traffic};
use crate::cli::support::{Failure, Outcome, block_on, parse_duration, print, stop_requested};
use crate::config::{
    self, Compression, Destination, Environment, Exporter, Layout, Log, LogLevel, Overrides, Url,
};
use crate::engine::setup::Setup;
use crate::export::transport::{Payload, Signal, Transport};
use crate::net;
use crate::sidecar::tasks::Sidecar;
use crate::sim::{self, Flavor};

const TICK: Duration = Duration::from_secs(1);
/// If the output is not a terminal, a line of progress is printed every so many ticks.
const TICKS_PER_LINE: u32 = 5;
const ANY_LOOPBACK_PORT: &str = "127.0.0.1:0";
const NEXT_STEPS: &str = "
Next, beside your own server (vLLM's metrics are on port 8000, Triton's on 8002):
  infertap top 127.0.0.1:8000    # watch it live, with no backend
  infertap run --target 127.0.0.1:8000 --otlp-endpoint http://127.0.0.1:4318 \\
    --set metrics.profile=essential --histograms compact    # these keep a backend's bill small
If nothing arrives, give `infertap doctor` the same flags. With no server yet, `infertap simulate` serves one.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  infertap demo
  infertap demo --server jetstream --workload overload --duration 1m
  infertap demo --spans
  infertap demo --otlp-endpoint http://127.0.0.1:4318 --duration 10m")]
pub struct Args {
    /// How long requests keep coming
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    duration: Duration,
    #[command(flatten)]
    traffic: Traffic,
    /// Have the server send a span for each request, as vLLM can
    #[arg(long)]
    spans: bool,
    /// Also push to your own backend; OTEL_EXPORTER_OTLP_* variables apply to it
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// That backend's protocol: http/protobuf, grpc or http/json
    #[arg(long, value_name = "PROTOCOL", requires = "otlp_endpoint")]
    otlp_protocol: Option<String>,
    /// That backend's buckets: explicit, compact, exponential or server
    #[arg(long, value_name = "LAYOUT", requires = "otlp_endpoint")]
    histograms: Option<String>,
}

pub fn run(args: Args) -> Outcome {
    if args.spans && args.traffic.server != Flavor::Vllm {
        return Err(Failure::usage("only the simulated vLLM sends spans; leave out --spans or --server"));
    }
    block_on(async {
        let mut stop = std::pin::pin!(stop_requested()?);
        let mut demo = Demo::start(&args).await?;
        let started = Instant::now();
        let mut ticks = 0;
        while started.elapsed() < args.duration {
            ticks += 1;
            tokio::select! {
                // Between two exports, so that each table is a fresh one.
                () = sleep_until(started + (TICK * ticks + TICK / 4).min(args.duration)) => {}
                () = &mut stop => break,
            }
            demo.collect_finished().await;
            let heading = format!(
                "{ticks} s of {}; what arrived is a second behind",
                humantime::Duration::from(args.duration)
            );
            if demo.is_terminal {
                demo.draw(&heading)?;
            } else if ticks % TICKS_PER_LINE == 0 {
                print(format!("{ticks} s: {} requests so far", demo.truth.totals.requests))?;
            }
        }
        demo.live.drain();
        demo.collect_finished().await;
        let delivered = demo.sidecar.wind_down().await;
        demo.draw(&format!("Done: {} series arrived over OTLP.", demo.refined.series()))?;
        print(NEXT_STEPS)?;
        Ok(if delivered { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

struct Demo {
    live: LiveServer,
    sidecar: Sidecar,
    /// Gets infertap's refined buckets.
    refined: Receiver,
    /// Gets the server's own buckets, for comparison.
    plain: Receiver,
    tracer: Option<Transport>,
    truth: Truth,
    is_terminal: bool,
    drawn_lines: usize,
}

impl Demo {
    async fn start(args: &Args) -> Result<Self, Failure> {
        let bind =
            async || net::bind(ANY_LOOPBACK_PORT, "a loopback interface").await.map_err(Failure::failed);
        let (page, page_address) = bind().await?;
        let mut setup = settings(args, format!("http://{page_address}/metrics"))?;
        let refined = Receiver::default();
        let plain = Receiver::default();
        for (receiver, histograms) in [(&refined, Layout::Exponential), (&plain, Layout::Server)] {
            let (listener, address) = bind().await?;
            let destination = destination(address, Signal::Metrics)?;
            setup.settings.exporters.push(Exporter { destination, histograms, ..Exporter::default() });
            spawn_local(receiver.clone().serve(listener));
        }
        let mut sidecar = Sidecar::new();
        sidecar.apply(setup).await.map_err(Failure::failed)?;
        let spans =
            sidecar.spans_address().map(|address| destination(address, Signal::Traces)).transpose()?;
        // The first page is the baseline, so no request may come before it.
        let live = args.traffic.start();
        live.set_paused(true);
        spawn_local(live.clone().serve(page));
        sidecar.scrape_now().await;
        live.set_paused(false);
        print(format!("A simulated {} -> infertap -> an OTLP receiver", args.traffic.describe()))?;
        let tracer = spans.map(|spans| Transport::new(&spans, Signal::Traces).via(None));
        let is_terminal = std::io::stdout().is_terminal();
        Ok(Self {
            live,
            sidecar,
            refined,
            plain,
            tracer,
            truth: Truth::default(),
            is_terminal,
            drawn_lines: 0,
        })
    }

    /// Notes the requests that have finished, and sends their spans.
    async fn collect_finished(&mut self) {
        let finished = self.live.server().take_finished();
        self.truth.totals = self.live.server().totals();
        self.truth.add(&finished);
        if let Some(tracer) = &mut self.tracer {
            tracer
                .send(&Payload::new(&sim::trace_request(&finished).encode_to_vec(), Compression::None))
                .await;
        }
    }

    fn draw(&mut self, heading: &str) -> Result<(), Failure> {
        let lines =
            [vec![heading.to_owned(), String::new()], render(&self.truth, &self.refined, &self.plain)]
                .concat();
        let erase = match std::mem::replace(&mut self.drawn_lines, lines.len()) {
            0 => String::new(),
            drawn => format!("\r\x1b[{drawn}A\x1b[J"),
        };
        print(erase + &lines.join("\n"))
    }
}

/// Of the user's own settings, only their backend and their resource attributes apply.
fn settings(args: &Args, target: String) -> Result<Setup, Failure> {
    let spans = if args.spans { ANY_LOOPBACK_PORT } else { "off" };
    let mut set = vec!["enabled=true".into(), "admin.listen=off".into(), format!("spans.listen={spans}")];
    set.extend(["export.interval=1s", "spans.hold=2s", "log.level=warn"].map(String::from));
    if args.otlp_endpoint.is_none() {
        set.push("exporters=[]".into());
    }
    let overrides = Overrides {
        set,
        target: vec![target],
        otlp_endpoint: args.otlp_endpoint.clone(),
        otlp_protocol: args.otlp_protocol.clone(),
        histograms: args.histograms.clone(),
        config: None,
    };
    let is_for_backend = |name: &std::ffi::OsStr| {
        args.otlp_endpoint.is_some() && name.as_encoded_bytes().starts_with(b"OTEL_")
    };
    let env: Environment = std::env::vars_os().filter(|(name, _)| is_for_backend(name)).collect();
    crate::sidecar::logging::configure(&Log { level: LogLevel::Warn, ..Log::default() });
    config::load(&overrides, &env).and_then(Setup::of).map_err(Failure::usage)
}

fn destination(address: std::net::SocketAddr, signal: Signal) -> Result<Destination, Failure> {
    let endpoint: Url = format!("http://{address}{}", signal.http_path()).parse().map_err(Failure::failed)?;
    Ok(Destination { endpoint, ..Destination::default() })
}
