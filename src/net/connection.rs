//! One open connection, in either version of HTTP.
//!
//! It uses hyper's connection API and not hyper-util's pool, which keeps a task and a set of buffers
//! for every idle connection. `docs/architecture.md` has the measurement.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;

use super::body::Body;
use super::dial::Stream;
use super::error::Error;
use super::tasks::Tasks;

/// Also the limit on the size of an answer's headers.
const READ_BUFFER_BYTES: usize = 16 << 10;
const HTTP2_WINDOW_BYTES: u32 = 64 << 10;

/// Dropping it closes the socket.
pub enum Connection {
    /// Polled by the task that waits for the answer. That saves a task for each target, and two task
    /// switches for each read.
    Http1 {
        sender: http1::SendRequest<Body>,
        driver: Driver,
    },
    Http2 {
        sender: http2::SendRequest<Body>,
        _tasks: Tasks,
    },
}

/// A connection between two requests.
pub enum IdleConnection {
    /// HTTP/1 needs only its socket, so a hundred targets do not hold a hundred sets of buffers.
    Http1(Stream),
    Http2(Connection),
}

/// hyper's future that does an HTTP/1 connection's reading and writing. `None` once it has ended.
pub struct Driver(Option<Box<http1::Connection<TokioIo<Stream>, Body>>>);

pub struct SendFailure {
    pub error: Error,
    /// Whether any of the request may have reached the server.
    pub may_have_arrived: bool,
}

impl Connection {
    pub async fn http1(stream: Stream) -> Result<Self, Error> {
        let mut builder = http1::Builder::new();
        builder.read_buf_exact_size(Some(READ_BUFFER_BYTES));
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        Ok(Self::Http1 { sender, driver: Driver(Some(Box::new(connection))) })
    }

    pub async fn http2(stream: Stream) -> Result<Self, Error> {
        let tasks = Tasks::default();
        let mut builder = http2::Builder::new(tasks.spawner());
        builder.initial_stream_window_size(HTTP2_WINDOW_BYTES);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        tasks.spawner().execute(connection);
        Ok(Self::Http2 { sender, _tasks: tasks })
    }

    /// `None` if it cannot take another request.
    pub fn into_idle(mut self) -> Option<IdleConnection> {
        if !self.is_usable() {
            return None;
        }
        match self {
            Self::Http1 { driver, .. } => {
                let parts = driver.0?.into_parts();
                // Bytes that follow the answer would be taken for the start of the next one.
                if parts.read_buf.is_empty() {
                    Some(IdleConnection::Http1(parts.io.into_inner()))
                } else {
                    None
                }
            }
            http2 => Some(IdleConnection::Http2(http2)),
        }
    }

    fn is_usable(&mut self) -> bool {
        match self {
            Self::Http1 { sender, driver } => {
                driver.poll(&mut Context::from_waker(Waker::noop())).is_ok() && sender.is_ready()
            }
            Self::Http2 { sender, .. } => !sender.is_closed(),
        }
    }

    pub async fn send(&mut self, request: Request<Body>) -> Result<Response<Incoming>, SendFailure> {
        let result = match self {
            Self::Http1 { sender, driver } => {
                let result = driver.run_until(sender.try_send_request(request)).await;
                result.map_err(|error| SendFailure { error, may_have_arrived: true })?
            }
            Self::Http2 { sender, .. } => sender.try_send_request(request).await,
        };
        result.map_err(|mut error: TrySendError<_>| SendFailure {
            may_have_arrived: error.take_message().is_none(),
            error: error.into_error().into(),
        })
    }

    pub async fn frame(&mut self, body: &mut Incoming) -> Result<Option<Frame<bytes::Bytes>>, Error> {
        let frame = match self {
            Self::Http1 { driver, .. } => driver.run_until(body.frame()).await?,
            Self::Http2 { .. } => body.frame().await,
        };
        Ok(frame.transpose()?)
    }
}

impl IdleConnection {
    /// `None` if the other side has closed it meanwhile.
    pub async fn resume(self) -> Option<Connection> {
        let mut connection = match self {
            Self::Http1(stream) => Connection::http1(stream).await.ok()?,
            Self::Http2(connection) => connection,
        };
        connection.is_usable().then_some(connection)
    }
}

impl Driver {
    fn poll(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        let Some(connection) = &mut self.0 else { return Ok(()) };
        let Poll::Ready(result) = Pin::new(&mut **connection).poll(context) else { return Ok(()) };
        self.0 = None;
        Ok(result?)
    }

    /// Polls the connection until `future`, which waits for its data, is ready.
    async fn run_until<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Error> {
        let mut future = pin!(future);
        poll_fn(|context| {
            if let Poll::Ready(output) = future.as_mut().poll(context) {
                return Poll::Ready(Ok(output));
            }
            let driven = self.poll(context);
            // Data that came before the connection failed is still good.
            match (future.as_mut().poll(context), driven) {
                (Poll::Ready(output), _) => Poll::Ready(Ok(output)),
                (Poll::Pending, Err(error)) => Poll::Ready(Err(error)),
                (Poll::Pending, Ok(())) => Poll::Pending,
            }
        })
        .await
    }
}
