//! Opens TCP connections.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use rustix::io::Errno;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};

use super::error::Error;
use crate::config::Url;

/// How long to wait for one of a host's addresses before trying the next.
const ADDRESS_TIMEOUT: Duration = Duration::from_millis(1500);

pub trait Io: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

/// TCP, under any number of layers of TLS.
pub type Stream = Box<dyn Io>;

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host();
    is_localhost(host) || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

fn is_localhost(host: &str) -> bool {
    host.trim_end_matches('.').eq_ignore_ascii_case("localhost")
}

/// Tries each of the host's addresses in turn.
pub async fn host(host: &str, port: u16) -> Result<Stream, Error> {
    let addresses: Vec<SocketAddr> = if let Ok(ip) = host.parse::<IpAddr>() {
        vec![(ip, port).into()]
    } else if is_localhost(host) {
        vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
    } else {
        lookup_host((host, port)).await.map_err(|error| Error::Resolve(error.to_string()))?.collect()
    };
    let mut failure = Error::Resolve("it has no address".to_owned());
    let mut addresses = addresses.into_iter().peekable();
    while let Some(next) = addresses.next() {
        let attempt = match addresses.peek() {
            Some(_) => {
                tokio::time::timeout(ADDRESS_TIMEOUT, address(next)).await.unwrap_or(Err(Error::Timeout))
            }
            None => address(next).await,
        };
        match attempt {
            Ok(stream) => return Ok(stream),
            // A refusal shows that the host is there, which says more than a missing IPv6 route.
            Err(_) if failure == Error::Refused => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

pub async fn address(address: SocketAddr) -> Result<Stream, Error> {
    let connect = async {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream) as Stream)
    };
    connect.await.map_err(|error: std::io::Error| match error.kind() {
        ErrorKind::ConnectionRefused => Error::Refused,
        _ if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => Error::Descriptors,
        _ => Error::Connect(error.to_string()),
    })
}
