//! A thousand targets under everything else that a fleet's sidecar has to bear.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;
use prost::Message;

use crate::mocks::Mock;
use crate::pages::Recorded;
use crate::process::{Process, infertap};

/// `FLEET_TARGETS` sets another number, for a trial or for sizing.
const TARGETS: usize = 1000;
const DESCRIPTORS: u32 = 1024;
const BACKEND_DELAY: Duration = Duration::from_millis(300);
/// Exports are made every 10 s, so each of the first three has had at least 10 s to arrive.
const RUN: Duration = Duration::from_secs(40);
const EXPORTS: usize = 3;
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
const READ_INTERVAL: Duration = Duration::from_secs(5);

const MAX_PROBE: Duration = Duration::from_millis(250);
const MAX_MEBIBYTES: f64 = 192.0;

/// Returns whether no push is missed, and probes and memory keep to their bars.
pub fn fleet(pages: &Recorded) -> io::Result<bool> {
    let targets =
        std::env::var("FLEET_TARGETS").map_or(Ok(TARGETS), |text| text.parse()).map_err(io::Error::other)?;
    let server = Mock::server(pages.clone().replay())?;
    let exports = Arc::new(Mutex::new(HashMap::new()));
    let counted = exports.clone();
    let backend = Mock::backend_that(move |body| {
        if let Ok(mut exports) = counted.lock() {
            // A request that cannot be read shows as a missed push.
            count_exports(body, &mut exports).ok();
        }
        sleep(BACKEND_DELAY);
    })?;
    let admin = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let state = tempfile::tempdir()?;

    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("ulimit -n {DESCRIPTORS} && exec \"$0\" \"$@\"")]).arg(infertap());
    command.args(["run", &format!("--otlp-endpoint=http://{}", backend.address)]);
    command
        .args([format!("--set=admin.listen={admin}"), format!("--set=state_dir={}", state.path().display())]);
    command.args((0..targets).map(|nth| format!("--target=http://{}/{nth}/metrics", server.address)));
    let process = Process::start(&mut command)?;
    await_port(admin)?;

    let end = Instant::now() + RUN;
    let reader = std::thread::spawn(move || slowest_until(end, READ_INTERVAL, admin, "/metrics"));
    let probe = slowest_until(end, PROBE_INTERVAL, admin, "/healthz")?;
    let exports = exports.lock().map(|exports| exports.clone()).unwrap_or_default();
    let pushed = exports.values().filter(|exports| **exports >= EXPORTS).count();
    let scrapes = server.answered();
    let cores = process.cpu()?.as_secs_f64() / RUN.as_secs_f64();
    let read = reader.join().map_err(|_| io::Error::other("the reader has panicked"))??;
    let peak = process.mebibytes("VmHWM:")?;

    println!("{targets} targets for {RUN:?}: {scrapes} scrapes, {cores:.2} cores, a peak of {peak:.1} MiB");
    println!(
        "  {pushed} targets had all {EXPORTS} exports; the slowest /healthz took {probe:.0?}, and /metrics {read:.0?}"
    );
    Ok(pushed == targets && probe <= MAX_PROBE && peak < MAX_MEBIBYTES)
}

fn await_port(address: SocketAddr) -> io::Result<()> {
    let deadline = Instant::now() + RUN;
    while TcpStream::connect(address).is_err() && Instant::now() < deadline {
        sleep(PROBE_INTERVAL);
    }
    TcpStream::connect(address).map(drop)
}

/// Reads the route again and again, each time to its end. Returns the longest that this took.
fn slowest_until(end: Instant, pause: Duration, address: SocketAddr, path: &str) -> io::Result<Duration> {
    let mut slowest = Duration::ZERO;
    while Instant::now() < end {
        let started = Instant::now();
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(RUN))?;
        stream.write_all(
            format!("GET {path} HTTP/1.1\r\nhost: bench\r\nconnection: close\r\n\r\n").as_bytes(),
        )?;
        let mut status = [0; 12];
        stream.read_exact(&mut status)?;
        if &status != b"HTTP/1.1 200" {
            return Err(io::Error::other(format!("{path} is refused")));
        }
        io::copy(&mut stream, &mut io::sink())?;
        slowest = slowest.max(started.elapsed());
        sleep(pause);
    }
    Ok(slowest)
}

/// Each export has one `infertap.target.info` for each target, however it is split into requests.
fn count_exports(gzipped: &[u8], by_resource: &mut HashMap<Vec<u8>, usize>) -> io::Result<()> {
    let mut protobuf = Vec::new();
    GzDecoder::new(gzipped).read_to_end(&mut protobuf)?;
    for ResourceMetrics { resource, scopes } in Request::decode(protobuf.as_slice())?.resources {
        if scopes.iter().flat_map(|scope| &scope.metrics).any(|metric| metric.name == "infertap.target.info")
        {
            *by_resource.entry(resource).or_default() += 1;
        }
    }
    Ok(())
}

// OTLP's messages without their points, which the harness would spend a core on.

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceMetrics>,
}

#[derive(Message)]
struct ResourceMetrics {
    #[prost(bytes, tag = "1")]
    resource: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeMetrics>,
}

#[derive(Message)]
struct ScopeMetrics {
    #[prost(message, repeated, tag = "2")]
    metrics: Vec<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(string, tag = "1")]
    name: String,
}
