//! Servers for tests, all on loopback. They need a `LocalSet`: see [`local`].

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{LocalSet, spawn_local};
use tokio_rustls::TlsAcceptor;

use super::{Body, serve, tls};
use crate::config::Tls;

/// The one name in the server's certificate. It resolves nowhere.
pub const NAME: &str = "backend.invalid";

pub type Log<T> = Rc<RefCell<Vec<T>>>;

pub fn local<T>(test: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, test)
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A port that refuses connections, and is ours while the socket lives.
pub fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub async fn http<F>(handler: impl Fn(Request<Incoming>, SocketAddr) -> F + Clone + 'static) -> SocketAddr
where
    F: Future<Output = Response<Body>> + 'static,
{
    let (listener, address) = listen().await;
    spawn_local(serve(listener, 100, || {}, handler));
    address
}

pub async fn tcp<F: Future + 'static>(each: impl Fn(TcpStream) -> F + 'static) -> SocketAddr {
    let (listener, address) = listen().await;
    spawn_local(async move {
        while let Ok((stream, _)) = listener.accept().await {
            spawn_local(each(stream));
        }
    });
    address
}

/// Reads up to the blank line that ends an HTTP/1.1 head, or to the end.
pub async fn read_head(stream: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        let Ok(byte) = stream.read_u8().await else { break };
        head.push(byte.into());
    }
    head
}

/// Answers each connection's first request with `answer`, and then says no more.
pub async fn scripted(answer: impl Into<Vec<u8>>) -> SocketAddr {
    let answer = answer.into();
    tcp(move |mut stream| {
        let answer = answer.clone();
        async move {
            read_head(&mut stream).await;
            stream.write_all(&answer).await?;
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        }
    })
    .await
}

/// A proxy that leads only to `backend`, and logs the first head of each connection.
pub async fn proxy(backend: SocketAddr, heads: Log<String>) -> SocketAddr {
    tcp(move |mut client| {
        let heads = Rc::clone(&heads);
        async move {
            let head = read_head(&mut client).await;
            heads.borrow_mut().push(head.clone());
            let mut backend = TcpStream::connect(backend).await?;
            if head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            } else {
                backend.write_all(head.as_bytes()).await?;
            }
            copy_bidirectional(&mut client, &mut backend).await
        }
    })
    .await
}

/// A private CA, with one certificate for [`NAME`] that serves both sides.
pub struct Pki {
    folder: tempfile::TempDir,
    ca: rcgen::Certificate,
    certificate: rcgen::Certificate,
    key: KeyPair,
}

impl Pki {
    pub fn generate() -> Self {
        let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        let ca = params.self_signed(&ca_key).unwrap();
        let leaf = CertificateParams::new([NAME.to_owned()]).unwrap();
        let certificate = leaf.signed_by(&key, &Issuer::new(params, ca_key)).unwrap();
        let folder = tempfile::tempdir().unwrap();
        for (name, pem) in [("ca", ca.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())] {
            std::fs::write(folder.path().join(name), pem).unwrap();
        }
        Self { folder, ca, certificate, key }
    }

    /// One certificate that is its own authority, as `openssl req -x509` makes them.
    pub fn self_signed(mut params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ca"), certificate.pem()).unwrap();
        Self { folder, ca: certificate.clone(), certificate, key }
    }

    pub fn client(&self, mutual: bool) -> Tls {
        let file = |name| self.folder.path().join(name);
        Tls {
            ca_file: Some(file("ca")),
            cert_file: mutual.then(|| file("cert")),
            key_file: mutual.then(|| file("key")),
            server_name: Some(NAME.to_owned()),
        }
    }

    /// Ends TLS in front of `backend`.
    pub async fn front(&self, backend: SocketAddr, mutual: bool) -> SocketAddr {
        let mut roots = RootCertStore::empty();
        roots.add(self.ca.der().clone()).unwrap();
        let verifier = match mutual {
            true => {
                WebPkiClientVerifier::builder_with_provider(roots.into(), tls::provider()).build().unwrap()
            }
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::try_from(self.key.serialize_der()).unwrap();
        let mut config = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![self.certificate.der().clone()], key)
            .unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        tcp(move |stream| {
            stream.set_nodelay(true).unwrap();
            let accepting = acceptor.accept(stream).into_fallible();
            async move {
                match accepting.await {
                    Ok(mut client) => {
                        copy_bidirectional(&mut client, &mut TcpStream::connect(backend).await?)
                            .await
                            .map(drop)
                    }
                    // Staying open keeps a reset from overtaking the alert.
                    Err((_, mut stream)) => {
                        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
                    }
                }
            }
        })
        .await
    }
}
