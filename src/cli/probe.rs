//! `infertap health` and `infertap flush`: calls to a running sidecar's admin port.

use std::process::ExitCode;
use std::time::Duration;

use http::Method;

use super::support::{Failure, Outcome, block_on, parse_duration, print, stop_requested};
use crate::config::{self, Access, Environment, Overrides, Url};
use crate::model::text::Printable;
use crate::net::{self, Body, Peer};

const MAX_ANSWER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  infertap health
  infertap health --config infertap.yaml
  infertap health --admin 127.0.0.1:19464")]
pub struct HealthArgs {
    #[command(flatten)]
    address: AdminAddress,
    /// How long to wait for the answer
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_duration)]
    timeout: Duration,
}

#[derive(clap::Args)]
#[command(after_help = "Exits 0 once every exporter has delivered, and 1 if one could not.
With --drain it does not wait for a slow backend, and exits 0 once the sidecar holds the totals.

Examples:
  ./batch-job.sh; infertap flush
  infertap flush --drain 60s
  infertap flush --admin 127.0.0.1:19464")]
pub struct FlushArgs {
    #[command(flatten)]
    address: AdminAddress,
    /// First wait up to this long for the servers to have nothing running or waiting
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    drain: Option<Duration>,
    /// First sleep until SIGTERM or SIGINT: as a container that is stopped before the server, this is a stop hook
    #[arg(long)]
    on_stop: bool,
    /// How long to wait for the answer, on top of --drain
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,
}

#[derive(clap::Args)]
struct AdminAddress {
    /// The sidecar's admin address [default: admin.listen in the settings]
    #[arg(long, value_name = "HOST:PORT")]
    admin: Option<String>,
    /// The sidecar's settings file [env: INFERTAP_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<std::path::PathBuf>,
    /// Set one key, as the sidecar was told (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn health(args: HealthArgs) -> Outcome {
    call(args.address, Method::GET, "/healthz", args.timeout)
}

pub fn flush(args: FlushArgs) -> Outcome {
    if args.on_stop {
        block_on(async {
            let stop = stop_requested()?;
            tracing::info!("waiting for SIGTERM or SIGINT, to flush then");
            stop.await;
            Ok(())
        })?;
    }
    let query = args.drain.map(|limit| format!("?drain={}ms", limit.as_millis().max(1))).unwrap_or_default();
    let timeout = args.timeout + args.drain.unwrap_or_default();
    call(args.address, Method::POST, &format!("/flush{query}"), timeout)
}

impl AdminAddress {
    fn url(self) -> Result<Url, Failure> {
        let overrides = Overrides { config: self.config, set: self.set, ..Overrides::default() };
        // A sidecar keeps running after an error in its settings, so its health check must work then too.
        let configured = || config::admin_despite_errors(&overrides, &Environment::from_process()).listen;
        let off =
            || Failure::usage("admin.listen is off, so there is no port to ask; set it, or give --admin");
        let address = self.admin.or_else(configured).ok_or_else(off)?;
        let address = address.trim_start_matches("http://");
        let address = match address.rsplit_once(':') {
            Some(("0.0.0.0" | "[::]" | "", port)) => format!("127.0.0.1:{port}"),
            _ => address.to_owned(),
        };
        let unusable = |_| Failure::usage(format!("{} is no address; write HOST:PORT", Printable(&address)));
        format!("http://{address}").parse().map_err(unusable)
    }
}

fn call(address: AdminAddress, method: Method, path: &str, timeout: Duration) -> Outcome {
    let url = address.url()?;
    let exchange = async {
        let (mut peer, mut body) = (Peer::new(&url, &Access::default()), Vec::new());
        let mut reply = peer.send(method, Some(path), &[], Body::default()).await?;
        reply.read(&mut body, MAX_ANSWER_BYTES).await?;
        Ok((reply.status, body))
    };
    let (status, body) = block_on(async {
        let answer = tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(net::Error::Timeout));
        answer.map_err(|error| Failure::failed(format!("no sidecar answers at {url}: {error}")))
    })?;
    let lines: Vec<_> =
        String::from_utf8_lossy(&body).lines().map(|line| Printable(line).to_string()).collect();
    if status.is_success() {
        print(lines.join("\n")).map(|()| ExitCode::SUCCESS)
    } else {
        Err(Failure::failed(format!("{url} answered {status}: {}", lines.join("\n"))))
    }
}
