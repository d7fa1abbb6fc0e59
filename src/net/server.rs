//! The accept loop of every port that we listen on.

use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, spawn_local, yield_now};
use tokio::time::{Instant, sleep, sleep_until};

use super::tasks::Tasks;
use crate::model::text::Printable;

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a minute, so that a client that calls once a minute never races it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 32 << 10;
const HTTP2_WINDOW_BYTES: u32 = 128 << 10;
const HTTP2_STREAMS: u32 = 16;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {} ({cause}); choose another HOST:PORT with {setting}", Printable(.address))]
pub struct BindError {
    address: String,
    setting: String,
    cause: std::io::Error,
}

/// `setting` is the key or flag that chose the address. An address without a host means every interface.
pub async fn bind(address: &str, setting: &str) -> Result<(TcpListener, SocketAddr), BindError> {
    let error = |cause| BindError { address: address.to_owned(), setting: setting.to_owned(), cause };
    let with_host = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    let listener = TcpListener::bind(with_host).await.map_err(error)?;
    let bound_address = listener.local_addr().map_err(error)?;
    Ok((listener, bound_address))
}

/// Serves HTTP/1.1 and HTTP/2 until dropped, which closes every connection.
///
/// A new connection is always accepted, since it may be a health probe. At `max_connections` another
/// is closed to make room, and `on_evicted` is called.
pub async fn serve<F, B>(
    listener: TcpListener,
    max_connections: usize,
    on_evicted: impl Fn(),
    handler: impl Fn(Request<Incoming>, SocketAddr) -> F + Clone + 'static,
) where
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    let mut open: Vec<OpenConnection> = Vec::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.task.is_finished());
        let Ok((stream, peer)) = accepted else {
            // Most likely the process is out of file descriptors.
            if evict_one(&mut open) {
                on_evicted();
            }
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if open.len() >= max_connections && evict_one(&mut open) {
            on_evicted();
        }
        let activity = Rc::new(Activity::new());
        let task = spawn_local(serve_connection(stream, peer, Rc::clone(&activity), handler.clone()));
        open.push(OpenConnection { task: task.abort_handle(), activity });
        // Lets this connection read its request before a burst of new ones can evict it.
        yield_now().await;
    }
}

/// Dropping it closes the connection.
struct OpenConnection {
    task: AbortHandle,
    activity: Rc<Activity>,
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Closes the connection that has been idle longest or, if all are busy, the one that has been busy
/// longest. Returns whether there was one.
fn evict_one(open: &mut Vec<OpenConnection>) -> bool {
    let rank = |activity: &Activity| (activity.requests.get() > 0, activity.last_change.get());
    let least_useful = open.iter().enumerate().min_by_key(|(_, connection)| rank(&connection.activity));
    let Some((index, _)) = least_useful else { return false };
    open.swap_remove(index);
    true
}

struct Activity {
    /// How many requests are being handled.
    requests: Cell<usize>,
    /// When a request last began or ended.
    last_change: Cell<Instant>,
    /// How long the connection may be without a request.
    timeout: Cell<Duration>,
}

impl Activity {
    fn new() -> Self {
        Self { requests: 0.into(), last_change: Instant::now().into(), timeout: FIRST_REQUEST_TIMEOUT.into() }
    }

    async fn timed_out(&self) {
        loop {
            let deadline = self.last_change.get() + self.timeout.get();
            if self.requests.get() > 0 {
                sleep(IDLE_TIMEOUT).await;
            } else if deadline > Instant::now() {
                sleep_until(deadline).await;
            } else {
                return;
            }
        }
    }
}

/// Marks its connection as busy until it is dropped.
struct RequestGuard(Rc<Activity>);

impl RequestGuard {
    fn new(activity: &Rc<Activity>) -> Self {
        activity.requests.update(|requests| requests + 1);
        activity.last_change.set(Instant::now());
        activity.timeout.set(IDLE_TIMEOUT);
        Self(Rc::clone(activity))
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.0.requests.update(|requests| requests - 1);
        self.0.last_change.set(Instant::now());
    }
}

async fn serve_connection<F, B>(
    stream: TcpStream,
    peer: SocketAddr,
    activity: Rc<Activity>,
    handler: impl Fn(Request<Incoming>, SocketAddr) -> F,
) where
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    if stream.set_nodelay(true).is_err() {
        return;
    }
    // A listener on `[::]` sees IPv4 clients under mapped addresses, which do not count as loopback.
    let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
    let service = service_fn(|request| {
        let guard = RequestGuard::new(&activity);
        let response = handler(request, peer);
        async move {
            let _guard = guard;
            Ok::<_, Infallible>(response.await)
        }
    });
    let tasks = Tasks::default();
    let mut builder = auto::Builder::new(tasks.spawner());
    builder.http1().max_buf_size(BUFFER_BYTES).half_close(true);
    builder
        .http2()
        .max_concurrent_streams(HTTP2_STREAMS)
        .max_send_buf_size(BUFFER_BYTES)
        .initial_stream_window_size(HTTP2_WINDOW_BYTES)
        .initial_connection_window_size(HTTP2_WINDOW_BYTES);
    tokio::select! {
        _ = builder.serve_connection(TokioIo::new(stream), service) => {}
        () = activity.timed_out() => {}
    }
}
