//! `infertap simulate`.

use std::process::ExitCode;
use std::time::Duration;

use super::simulation::Traffic;
use super::support::{Failure, Outcome, block_on, parse_duration, print, stop_requested};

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

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let stop = stop_requested()?;
        let (listener, address) =
            crate::net::bind(&args.listen, "--listen").await.map_err(Failure::failed)?;
        let live = args.traffic.start();
        print(format!("http://{address}/metrics"))?;
        let stall = async {
            if let Some(delay) = args.stall_after {
                tokio::time::sleep(delay).await;
                live.server().set_stalled(true);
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
