//! A model server that replays a recording, and a backend that takes anything.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

const STACK_BYTES: usize = 128 << 10;

/// Gives the page for the nth request for a path.
pub type Pages = Arc<dyn Fn(usize) -> Arc<str> + Send + Sync>;

pub struct Mock {
    pub address: SocketAddr,
    answered: Arc<AtomicU64>,
}

impl Mock {
    pub fn server(pages: Pages) -> io::Result<Self> {
        let asked = Mutex::new(HashMap::<String, usize>::new());
        Self::start(Arc::new(move |line: &str, _: &[u8]| {
            if !line.contains("/metrics ") {
                return None;
            }
            let times =
                *asked.lock().ok()?.entry(line.to_owned()).and_modify(|times| *times += 1).or_default();
            Some(pages(times))
        }))
    }

    pub fn backend() -> io::Result<Self> {
        Self::backend_that(|_| {})
    }

    /// `take` is given each request's body before the answer goes out.
    pub fn backend_that(take: impl Fn(&[u8]) + Send + Sync + 'static) -> io::Result<Self> {
        Self::start(Arc::new(move |_: &str, body: &[u8]| {
            take(body);
            Some("".into())
        }))
    }

    pub fn answered(&self) -> u64 {
        self.answered.load(Ordering::Relaxed)
    }

    fn start(
        answer: Arc<impl Fn(&str, &[u8]) -> Option<Arc<str>> + Send + Sync + 'static>,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mock = Self { address: listener.local_addr()?, answered: Arc::default() };
        let answered = mock.answered.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let answer = answer.clone();
                let answered = answered.clone();
                let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                thread.spawn(move || serve_connection(&stream, &*answer, &answered)).ok();
            }
        });
        Ok(mock)
    }
}

fn serve_connection(
    mut stream: &TcpStream,
    answer: &impl Fn(&str, &[u8]) -> Option<Arc<str>>,
    answered: &AtomicU64,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<String> =
            lines.take_while(|line| !line.is_empty()).map(|line| line.to_lowercase()).collect();
        let Some(first) = head.first() else { return Ok(()) };
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut request = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut request)?;
        let body = answer(first, &request);
        if body.is_some() {
            answered.fetch_add(1, Ordering::Relaxed);
        }
        let (status, body) = body.map_or((404, "".into()), |body| (200, body));
        let head =
            format!("HTTP/1.1 {status} -\r\ncontent-type: text/plain\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    }
}
