//! A [`Mock`] that speaks gRPC. Requests are remembered without gRPC's prefix.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::mock::{Answer, Mock, Request, gunzip};

const PREFIX_BYTES: usize = 5;

impl Mock {
    /// Of an answer only the status counts: 200 is `OK`, 401 `UNAUTHENTICATED`, and any other `UNAVAILABLE`.
    /// It comes with the head, or in trailers if the answer has a body.
    pub fn grpc(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let shared = Arc::new((answer, mock.requests.clone()));
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            for connection in 0.. {
                let (stream, shared) = (listener.accept().await.unwrap().0, shared.clone());
                let service = service_fn(move |incoming| {
                    let shared = shared.clone();
                    async move {
                        let request = read(incoming, connection).await?;
                        shared.1.lock().unwrap().push(request.clone());
                        Ok::<_, hyper::Error>(response(&shared.0(&request)))
                    }
                });
                let server = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        std::thread::spawn(move || runtime.block_on(serve));
        mock
    }
}

async fn read(incoming: http::Request<Incoming>, connection: usize) -> hyper::Result<Request> {
    let (head, body) = incoming.into_parts();
    let sent = body.collect().await?.to_bytes().to_vec();
    let message = &sent[PREFIX_BYTES..];
    let body = if sent[0] == 1 { gunzip(message).unwrap() } else { message.to_vec() };
    let headers = head.headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
    Ok(Request { path: head.uri.path().to_owned(), headers: headers.collect(), body, sent, connection })
}

fn response(answer: &Answer) -> http::Response<BoxBody<Bytes, Infallible>> {
    let code: u16 = match answer.status {
        200 => 0,
        401 => 16,
        _ => 14,
    };
    let head = http::Response::builder().header("content-type", "application/grpc");
    if answer.body.is_empty() {
        return head.header("grpc-status", code).body(Empty::<Bytes>::new().boxed()).unwrap();
    }
    let mut trailers = http::HeaderMap::new();
    trailers.insert("grpc-status", http::HeaderValue::from(code));
    head.body(Empty::<Bytes>::new().with_trailers(std::future::ready(Some(Ok(trailers)))).boxed()).unwrap()
}
