use std::cell::Cell;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};

use super::*;
use crate::net::serve;
use crate::net::testing::{listen, local, read_head};

/// Takes two connections, and never answers `/hang`.
struct Server {
    address: SocketAddr,
    refused: Rc<Cell<u32>>,
    entered: Rc<Notify>,
    task: JoinHandle<()>,
}

impl Server {
    async fn start() -> Self {
        let (listener, address) = listen().await;
        let (refused, entered) = (Rc::new(Cell::new(0)), Rc::new(Notify::new()));
        let (count, notify) = (Rc::clone(&refused), Rc::clone(&entered));
        let handler = move |request: http::Request<_>, _| {
            let hang = (request.uri() == "/hang").then(|| notify.notify_one());
            async move {
                if hang.is_some() {
                    std::future::pending::<()>().await;
                }
                respond(200, "text/plain", "")
            }
        };
        let task = spawn_local(serve(listener, 2, move || count.update(|count| count + 1), handler));
        Self { address, refused, entered, task }
    }

    async fn open(&self, sent: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stream
    }

    async fn hang(&self) -> TcpStream {
        let stream = self.open("GET /hang HTTP/1.1\r\n\r\n").await;
        self.entered.notified().await;
        stream
    }
}

async fn is_closed(stream: &mut TcpStream) -> bool {
    tokio::time::timeout(LONG, read_head(stream)).await == Ok(String::new())
}

#[test]
fn the_longest_idle_connection_makes_way_for_a_probe() {
    local(async {
        let server = Server::start().await;
        let (mut older, mut newer) = (server.open("GET / HT").await, server.open("GET / HT").await);
        get(&mut plain(server.address), None).await.unwrap();
        assert_eq!(server.refused.get(), 1);
        assert!(is_closed(&mut older).await);
        newer.write_all(b"TP/1.1\r\n\r\n").await.unwrap();
        assert!(read_head(&mut newer).await.starts_with("HTTP/1.1 200"));
    });
}

#[test]
fn busy_connections_go_last_but_cannot_lock_a_probe_out() {
    local(async {
        let server = Server::start().await;
        let (mut slowest, mut idle) = (server.hang().await, server.open("").await);
        let _busy = server.hang().await;
        assert!(is_closed(&mut idle).await);
        get(&mut plain(server.address), None).await.unwrap();
        assert!(is_closed(&mut slowest).await);
    });
}

#[test]
fn a_request_that_never_completes_times_out() {
    local(async { assert!(is_closed(&mut Server::start().await.open("GET / HT").await).await) });
}

#[test]
fn dropping_the_server_closes_its_connections() {
    local(async {
        let server = Server::start().await;
        let mut stream = server.hang().await;
        server.task.abort();
        assert!(is_closed(&mut stream).await);
    });
}
