//! An HTTP/1.1 server on loopback that keeps connections alive and remembers what it was asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone)]
pub struct Request {
    pub path: String,
    /// As they came, `name: value`.
    pub headers: Vec<String>,
    /// Decompressed.
    pub body: Vec<u8>,
    /// The body as it came.
    pub sent: Vec<u8>,
    /// Connections are numbered as they come.
    pub connection: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    headers: String,
    pub(super) body: Vec<u8>,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    pub fn with(self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self }
    }
}

pub struct Mock {
    pub port: u16,
    pub(super) requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    pub fn start(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), answer)
    }

    /// A request is remembered before it is answered, and `answer` may take its time.
    pub fn on(listener: TcpListener, answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let mock = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let shared = Arc::new((answer, mock.requests.clone()));
        std::thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                let (shared, mut stream) = (shared.clone(), BufReader::new(stream));
                std::thread::spawn(move || {
                    while let Some(request) = read_request(&mut stream, connection) {
                        shared.1.lock().unwrap().push(request.clone());
                        let Answer { status, headers, body } = shared.0(&request);
                        let head =
                            format!("HTTP/1.1 {status} -\r\n{headers}content-length: {}\r\n\r\n", body.len());
                        stream.get_mut().write_all(&[head.as_bytes(), &body].concat()).ok();
                    }
                });
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count(&self, path: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.path.starts_with(path)).count()
    }
}

/// Opens a port that has refused connections until now.
pub fn listen(socket: tokio::net::TcpSocket) -> TcpListener {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = runtime.block_on(async { socket.listen(128).unwrap().into_std().unwrap() });
    listener.set_nonblocking(false).unwrap();
    listener
}

fn read_request(stream: &mut BufReader<TcpStream>, connection: usize) -> Option<Request> {
    let mut lines = stream.by_ref().lines().map_while(Result::ok);
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let headers = lines.take_while(|line| !line.is_empty()).collect();
    let mut request = Request { path, headers, body: Vec::new(), sent: Vec::new(), connection };
    request.sent = vec![0; request.header("content-length").map_or(Ok(0), str::parse).ok()?];
    stream.read_exact(&mut request.sent).ok()?;
    let is_gzip = request.header("content-encoding") == Some("gzip");
    request.body = if is_gzip { gunzip(&request.sent)? } else { request.sent.clone() };
    Some(request)
}

pub(super) fn gunzip(compressed: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(compressed).read_to_end(&mut plain).ok()?;
    Some(plain)
}
