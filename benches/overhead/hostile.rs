//! Peak memory under the worst that a target can answer, with default settings.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use flate2::write::GzEncoder;

use crate::mocks::Mock;
use crate::process::Process;

const MAX_MEBIBYTES: f64 = 64.0;
const NEW_SERIES: usize = 40_000;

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

fn start(answer: Answer, backend: SocketAddr) -> io::Result<(Process, Arc<AtomicUsize>)> {
    let (target, scrapes) = serve(answer)?;
    let program = std::env::var_os("INFERTAP_BIN").unwrap_or(env!("CARGO_BIN_EXE_infertap").into());
    let mut command = Command::new(program);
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
