//! Peak memory under the worst that a target can answer: alone with default settings, and eight at once
//! under `limits.max_memory`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use flate2::write::GzEncoder;

use crate::mocks::Mock;
use crate::pages::Recorded;
use crate::process::{Process, infertap};

const MAX_MEBIBYTES: f64 = 64.0;
const NEW_SERIES: usize = 40_000;

/// What `limits.max_memory: auto` comes to in the Helm chart's container.
const FLOODS_MEBIBYTES: u32 = 102;
const FLOODS_SECONDS: u64 = 40;
/// The share of its scrapes, one a second, that a well-behaved target must get.
const MIN_SCRAPED_SHARE: f64 = 0.9;

/// Writes the answer to the nth request.
type Answer = fn(&mut dyn Write, usize) -> io::Result<()>;

const TARGETS: [(&str, Answer); 9] = [
    ("an endless body", endless),
    ("a gzip bomb", bomb),
    ("new unmapped series", |out, nth| flood(out, nth, |id| format!("junk_total{{path=\"/{id}\"}} 1\n"))),
    ("new models' counters", |out, nth| {
        flood(out, nth, |id| format!("vllm:generation_tokens_total{{model_name=\"{id}\"}} 1\n"))
    }),
    ("new models' latencies", |out, nth| {
        let name = "vllm:time_to_first_token_seconds";
        flood(out, nth, |id| {
            let bucket = |le| format!("{name}_bucket{{model_name=\"{id}\",le=\"{le}\"}} 1\n");
            bucket("1") + &bucket("+Inf") + &format!("{name}_sum{{model_name=\"{id}\"}} 0.5\n")
        })
    }),
    ("new models with long names", |out, nth| {
        flood(out, nth, |id| format!("vllm:generation_tokens_total{{model_name=\"{id:x<350}\"}} 1\n"))
    }),
    ("new series of 48 labels", |out, nth| {
        let labels: String = (0..47).map(|label| format!("l{label}=\"x\",")).collect();
        flood(out, nth, |id| format!("junk{{{labels}id=\"{id}\"}} 1\n"))
    }),
    ("new series of 10 quantiles", |out, nth| {
        flood(out, nth, |id| (0..10).map(|q| format!("junk{{id=\"{id}\",quantile=\"0.{q}\"}} 1\n")).collect())
    }),
    ("new families with help", |out, nth| {
        flood(out, nth, |id| format!("# HELP junk_{id} {id:x<350}\njunk_{id} 1\n"))
    }),
];

/// Returns whether every peak is under `MAX_MEBIBYTES`.
pub fn hostile() -> io::Result<bool> {
    println!("{:<36} scrapes  peak MiB  scrapes  peak MiB", "Backend up, then down");
    let mut passes = true;
    for (title, answer) in TARGETS {
        let backends = [Mock::backend()?.address, serve(unavailable)?.0];
        let runs = backends.map(|backend| start(answer, backend));
        std::thread::sleep(Duration::from_secs(crate::SECONDS.into()));
        print!("{title:<36}");
        for run in runs {
            let (process, scrapes) = run?;
            let scrapes = scrapes.load(Ordering::Relaxed);
            let peak = process.mebibytes("VmHWM:")?;
            print!("{scrapes:>8}{peak:>10.1} ");
            passes &= scrapes > 1 && peak < MAX_MEBIBYTES;
        }
        println!();
    }
    Ok(passes)
}

/// Every hostile answer but the first at once, beside a well-behaved target. Returns whether the peak is
/// under the limit and that target keeps its pace.
pub fn floods(pages: &Recorded) -> io::Result<bool> {
    let mut passes = true;
    for (title, backend) in [("up", Mock::backend()?.address), ("down", serve(unavailable)?.0)] {
        let server = Mock::server(pages.clone().replay())?;
        let mut command = Command::new(infertap());
        command.args(["run", "--set=admin.listen=127.0.0.1:0", &format!("--otlp-endpoint=http://{backend}")]);
        command.arg(format!("--set=limits.max_memory={FLOODS_MEBIBYTES}MiB"));
        let mut counts = Vec::new();
        for (_, answer) in &TARGETS[1..] {
            let (target, scrapes) = serve(*answer)?;
            command.arg(format!("--target=http://{target}/metrics"));
            counts.push(scrapes);
        }
        let process = Process::start(command.arg(format!("--target=http://{}/metrics", server.address)))?;
        std::thread::sleep(Duration::from_secs(FLOODS_SECONDS));
        let peak = process.mebibytes("VmHWM:")?;
        let floods: Vec<usize> = counts.iter().map(|scrapes| scrapes.load(Ordering::Relaxed)).collect();
        let scrapes = server.answered();
        println!(
            "backend {title}: a peak of {peak:.1} MiB; {scrapes} scrapes of the well-behaved target, and {floods:?}"
        );
        passes &= peak < f64::from(FLOODS_MEBIBYTES)
            && scrapes as f64 >= FLOODS_SECONDS as f64 * MIN_SCRAPED_SHARE
            && floods.iter().all(|scrapes| *scrapes > 1);
    }
    Ok(passes)
}

fn start(answer: Answer, backend: SocketAddr) -> io::Result<(Process, Arc<AtomicUsize>)> {
    let (target, scrapes) = serve(answer)?;
    let mut command = Command::new(infertap());
    command.args(["run", "--set=admin.listen=127.0.0.1:0"]);
    command.args([format!("--target=http://{target}/metrics"), format!("--otlp-endpoint=http://{backend}")]);
    Ok((Process::start(&mut command)?, scrapes))
}

/// One request on each connection. Also gives the count of answers.
fn serve(answer: Answer) -> io::Result<(SocketAddr, Arc<AtomicUsize>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let answered = Arc::new(AtomicUsize::new(0));
    let count = answered.clone();
    let respond = move |mut stream: TcpStream| {
        let mut reader = BufReader::new(&stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink())?;
        if head.first().is_some_and(|line| line.contains("/metrics ")) {
            answer(&mut stream, count.fetch_add(1, Ordering::Relaxed))?;
        }
        io::Result::Ok(())
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            // The sidecar hangs up on most of these answers.
            respond(stream).ok();
        }
    });
    Ok((address, answered))
}

fn unavailable(out: &mut dyn Write, _: usize) -> io::Result<()> {
    out.write_all(b"HTTP/1.1 503 -\r\nconnection: close\r\n\r\n")
}

fn endless(out: &mut dyn Write, _: usize) -> io::Result<()> {
    out.write_all(b"HTTP/1.1 200 -\r\nconnection: close\r\n\r\n")?;
    let lines = "junk 1\n".repeat(10_000);
    loop {
        out.write_all(lines.as_bytes())?;
    }
}

/// 8 GiB in 8 MiB: close enough to `limits.max_body_bytes` that the compressed body takes memory too.
fn bomb(out: &mut dyn Write, _: usize) -> io::Result<()> {
    let mut member = GzEncoder::new(Vec::new(), flate2::Compression::default());
    member.write_all(&vec![b'\n'; 1 << 20])?;
    out.write_all(b"HTTP/1.1 200 -\r\nconnection: close\r\ncontent-encoding: gzip\r\n\r\n")?;
    out.write_all(&member.finish()?.repeat(8 << 10))
}

/// Each page stays below `limits.max_body_bytes`, or it would be refused unread.
fn flood(out: &mut dyn Write, nth: usize, series: impl Fn(String) -> String) -> io::Result<()> {
    // A server with work is scraped most often.
    let mut page = "vllm:num_requests_running{model_name=\"m\"} 1\n".to_owned();
    page += "vllm:e2e_request_latency_seconds_bucket{model_name=\"m\",le=\"+Inf\"} 1\n";
    page.extend((0..NEW_SERIES).map(|index| series(format!("{nth}_{index}"))));
    assert!(page.len() < 16 << 20);
    out.write_all(b"HTTP/1.1 200 -\r\nconnection: close\r\n\r\n")?;
    out.write_all(page.as_bytes())
}
