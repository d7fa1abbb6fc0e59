//! `infertap simulate`.

use std::process::ExitCode;
use std::time::Duration;

use super::{Failure, Outcome, block_on, parse_duration, print, stop_requested};
use crate::demo::Stage;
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
    /// Requests a second
    #[arg(long, value_name = "N", default_value_t = Workload::default().rate, value_parser = parse_rate)]
    rate: f64,
    /// The same seed gives the same requests
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Traffic {
    pub fn stage(&self) -> Stage {
        Stage::new(self.server, Workload { rate: self.rate, ..Workload::default() }, self.seed)
    }
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.001..=10_000.0).contains(rate)).ok_or("write a number from 0.001 to 10000")
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let stop = stop_requested()?;
        let (listener, address) = crate::net::bind(&args.listen, "--listen").await.map_err(Failure::failed)?;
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
