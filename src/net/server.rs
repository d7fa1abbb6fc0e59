//! The accept loop of every port that we listen on.

use std::cell::Cell;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, spawn_local, yield_now};
use tokio::time::{Instant, sleep, sleep_until};

use super::Body;
use super::tasks::Tasks;
use crate::model::text::Printable;

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a minute, so that a client that calls once a minute never races it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 32 << 10;
const HTTP2_WINDOW_BYTES: u32 = 128 << 10;
const HTTP2_STREAMS: u32 = 16;

/// `setting` is the key or flag that chose the address.
pub async fn bind(address: &str, setting: &str) -> Result<(TcpListener, SocketAddr), String> {
    let whole = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    let bound = TcpListener::bind(whole).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map(|(address, listener)| (listener, address)).map_err(|error| {
        format!("cannot listen on {} ({error}); choose another HOST:PORT with {setting}", Printable(address))
    })
}

/// Serves HTTP/1.1 and HTTP/2 until dropped, which closes every connection.
///
/// A newcomer is always let in, since it may be a health probe. At `max_connections` the one that has
/// been idle longest makes way, or failing that the slowest, and `on_refused` is called.
pub async fn serve<F>(
    listener: TcpListener,
    max_connections: usize,
    on_refused: impl Fn(),
    handler: impl Fn(Request<Incoming>, SocketAddr) -> F + Clone + 'static,
) where
    F: Future<Output = Response<Body>> + 'static,
{
    let mut open: Vec<Open> = Vec::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.task.is_finished());
        let Ok((stream, peer)) = accepted else {
            // Most likely the process is out of file descriptors.
            if close_one(&mut open) {
                on_refused();
            }
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if open.len() >= max_connections && close_one(&mut open) {
            on_refused();
        }
        let activity = Rc::new(Activity::new());
        let task = spawn_local(converse(stream, peer, Rc::clone(&activity), handler.clone()));
        open.push(Open { task: task.abort_handle(), activity });
        // Lets this one be heard before a burst of others can displace it.
        yield_now().await;
    }
}

struct Open {
    task: AbortHandle,
    activity: Rc<Activity>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn close_one(open: &mut Vec<Open>) -> bool {
    let rank = |activity: &Activity| (activity.requests.get() > 0, activity.since.get());
    let least_useful = open.iter().enumerate().min_by_key(|(_, connection)| rank(&connection.activity));
    least_useful.map(|(index, _)| index).map(|index| open.swap_remove(index)).is_some()
}

struct Activity {
    /// How many are being handled.
    requests: Cell<usize>,
    /// When one last began or ended.
    since: Cell<Instant>,
    patience: Cell<Duration>,
}

impl Activity {
    fn new() -> Self {
        Self { requests: 0.into(), since: Instant::now().into(), patience: FIRST_REQUEST_TIMEOUT.into() }
    }

    async fn timed_out(&self) {
        loop {
            let deadline = self.since.get() + self.patience.get();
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

/// Counts as one request for as long as it lives.
struct Busy(Rc<Activity>);

impl Busy {
    fn new(activity: &Rc<Activity>) -> Self {
        activity.requests.update(|requests| requests + 1);
        activity.since.set(Instant::now());
        activity.patience.set(IDLE_TIMEOUT);
        Self(Rc::clone(activity))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.requests.update(|requests| requests - 1);
        self.0.since.set(Instant::now());
    }
}

async fn converse<F>(
    stream: TcpStream,
    peer: SocketAddr,
    activity: Rc<Activity>,
    handler: impl Fn(Request<Incoming>, SocketAddr) -> F,
) where
    F: Future<Output = Response<Body>> + 'static,
{
    if stream.set_nodelay(true).is_err() {
        return;
    }
    // A listener on `[::]` sees IPv4 clients under mapped addresses, which do not count as loopback.
    let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
    let service = service_fn(|request| {
        let busy = Busy::new(&activity);
        let response = handler(request, peer);
        async move {
            let _busy = busy;
            Ok::<_, Infallible>(response.await)
        }
    });
    let tasks = Tasks::default();
    let mut builder = auto::Builder::new(tasks.spawner());
    builder.http1().max_buf_size(BUFFER_BYTES).half_close(true);
    builder
        .http2()
        .max_concurrent_streams(HTTP2_STREAMS)
        .initial_stream_window_size(HTTP2_WINDOW_BYTES)
        .initial_connection_window_size(HTTP2_WINDOW_BYTES);
    tokio::select! {
        _ = builder.serve_connection(TokioIo::new(stream), service) => {}
        () = activity.timed_out() => {}
    }
}
