//! `infertap simulate`.

use std::process::ExitCode;
use std::time::Duration;

use clap::builder::PossibleValuesParser;

use super::{Failure, Outcome, block_on, parse_duration, print, stop_requested};
use crate::cli::demo::Stage;
use crate::sim::{Flavor, Workload};

#[derive(clap::Args)]
#[command(after_help = "Prints the page's URL, then serves until it is stopped.

Examples:
  infertap simulate & infertap top
  infertap simulate --server triton --listen 127.0.0.1:8002 --rate 20
  infertap simulate --stall-after 2m")]
pub struct Args {
    /// Where to serve /metrics; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8000")]
    listen: String,
    #[command(flatten)]
    traffic: Traffic,
    /// Hang the engine after this long, while the page still answers
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    stall_after: Option<Duration>,
}

#[derive(clap::Args)]
pub struct Traffic {
    /// The server to imitate
    #[arg(long, default_value = "vllm", ignore_case = true)]
    pub server: Flavor,
    /// A kind of traffic other than the default, which is short chats
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(workloads().map(|it| it.0)))]
    workload: Option<String>,
    /// Requests a second [default: the workload's]
    #[arg(long, value_name = "N", value_parser = parse_rate)]
    rate: Option<f64>,
    /// The same seed gives the same requests
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Traffic {
    pub fn stage(&self) -> Stage {
        Stage::new(self.server, self.workload(), self.seed)
    }

    pub fn describe(&self) -> String {
        let server = match self.server {
            Flavor::Vllm => "vLLM",
            Flavor::Triton => "Triton",
            Flavor::Jetstream => "JetStream",
        };
        format!("{server} at {} requests a second", self.workload().rate)
    }

    fn workload(&self) -> Workload {
        let named = workloads().find(|(name, _)| Some(name) == self.workload.as_ref());
        let workload = named.map(|(_, workload)| workload).unwrap_or_default();
        Workload { rate: self.rate.unwrap_or(workload.rate), ..workload }
    }
}

fn workloads() -> impl Iterator<Item = (String, Workload)> {
    Workload::suite().into_iter().map(|(name, workload)| (name.replace(' ', "-"), workload))
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (0.001..=10_000.0).contains(rate))
        .ok_or("write a number from 0.001 to 10000")
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let stop = stop_requested()?;
        let (listener, address) =
            crate::net::bind(&args.listen, "--listen").await.map_err(Failure::failed)?;
        let stage = args.traffic.stage();
        print(format!("http://{address}/metrics"))?;
        let stall = async {
            if let Some(delay) = args.stall_after {
                tokio::time::sleep(delay).await;
                stage.server().set_stalled(true);
            }
            std::future::pending().await
        };
        tokio::select! {
            () = stage.clone().serve(listener) => {}
            () = stall => {}
            () = stop => {}
        }
        Ok(ExitCode::SUCCESS)
    })
}
