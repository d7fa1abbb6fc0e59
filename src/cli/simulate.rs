//! `infertap simulate`.

use std::num::NonZeroU16;
use std::process::ExitCode;
use std::time::Duration;

use super::simulation::{LiveServer, Traffic, number_in};
use super::support::{Failure, Outcome, block_on, parse_duration, print, stop_requested};
use crate::sim::{Failures, Workload};

#[derive(clap::Args)]
#[command(
    after_help = "Prints the page's URL, then serves until it is stopped. /truth says what really happened.

Examples:
  infertap simulate & infertap top
  infertap simulate --server triton --listen 127.0.0.1:8002 --rate 20
  infertap simulate --invalid 0.1 --hang-ups 0.05
  infertap simulate --stall-after 2m"
)]
pub struct Args {
    /// Where to serve /metrics; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8000")]
    listen: String,
    #[command(flatten)]
    traffic: Traffic,
    /// Stay idle for this long before the first request
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    start_after: Option<Duration>,
    /// Stay idle after this many requests
    #[arg(long, value_name = "N")]
    requests: Option<u64>,
    /// How many requests run at once; few make a queue [default: the workload's]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroU16>,
    /// Make every step of the engine take this many times as long
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = number_in(0.01..=10_000.0))]
    slowdown: f64,
    /// The share of requests, from 0 to 1, that get a client error
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = number_in(0.0..=1.0))]
    invalid: f64,
    /// The share that are refused for overload
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = number_in(0.0..=1.0))]
    rejected: f64,
    /// The share that get a server error
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = number_in(0.0..=1.0))]
    server_errors: f64,
    /// The share whose client leaves halfway through the reply
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = number_in(0.0..=1.0))]
    hang_ups: f64,
    /// Hang the engine after this long, while the page still answers
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    stall_after: Option<Duration>,
    /// Let the engine empty after this long, then hang it, so that its gauges stay at 0
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "stall_after")]
    idle_hang_after: Option<Duration>,
}

impl Args {
    fn workload(&self) -> Workload {
        let workload = self.traffic.workload().slowed(self.slowdown);
        Workload {
            delay: self.start_after.unwrap_or_default().as_secs_f64(),
            requests: self.requests,
            slots: self.slots.map_or(workload.slots, |slots| slots.get().into()),
            failures: Failures {
                invalid: self.invalid,
                rejected: self.rejected,
                server_errors: self.server_errors,
                hang_ups: self.hang_ups,
            },
            ..workload
        }
    }
}

pub fn run(args: Args) -> Outcome {
    let workload = args.workload();
    if workload.failures.total() > 1.0 + f64::EPSILON {
        return Err(Failure::usage("the shares of requests that fail add up to more than 1; lower one"));
    }
    block_on(async {
        let stop = stop_requested()?;
        let (listener, address) =
            crate::net::bind(&args.listen, "--listen").await.map_err(Failure::failed)?;
        let live = LiveServer::new(args.traffic.server_for(workload).keeping_history());
        print(format!("http://{address}/metrics"))?;
        let stall = async {
            if let Some(delay) = args.stall_after {
                tokio::time::sleep(delay).await;
                live.server().set_stalled(true);
            } else if let Some(delay) = args.idle_hang_after {
                tokio::time::sleep(delay).await;
                live.server().hang_once_idle();
            }
            std::future::pending().await
        };
        tokio::select! {
            () = live.clone().serve(listener) => {}
            () = stall => {}
            () = stop => {}
        }
        Ok(ExitCode::SUCCESS)
    })
}
