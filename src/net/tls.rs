//! The client's side of TLS. Files are read for each new connection, so renewed certificates are used.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::dial::Stream;
use super::error::Error;
use super::{files, self_signed};
use crate::config::Tls;
use crate::model::text::Printable;

pub const ALPN_HTTP1: &[u8] = b"http/1.1";
pub const ALPN_HTTP2: &[u8] = b"h2";

/// `protocol` is the one application protocol to offer.
pub async fn handshake(stream: Stream, host: &str, tls: &Tls, protocol: &[u8]) -> Result<Stream, Error> {
    let name = tls.server_name.as_deref().unwrap_or(host);
    let name = ServerName::try_from(name.to_owned()).map_err(|_| {
        Error::Tls(format!("{} cannot be a certificate's name; set tls.server_name", Printable(name)))
    })?;
    let mut config = config(tls)?;
    config.alpn_protocols = vec![protocol.to_vec()];
    config.resumption = Resumption::disabled();
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    Ok(Box::new(stream.map_err(|error| handshake_error(&error))?))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is small and simple to build")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn config(tls: &Tls) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Tls(error.to_string()))?;
    let builder = match &tls.ca_file {
        Some(path) => builder.dangerous().with_custom_certificate_verifier(Arc::new(private_verifier(path)?)),
        None => builder.with_root_certificates(system_roots()?),
    };
    match (&tls.cert_file, &tls.key_file) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(cert_file), Some(key_file)) => {
            let chain = certificates("cert_file", cert_file)?;
            // The parser's own error may quote the key.
            let key = PrivateKeyDer::from_pem_slice(&read("key_file", key_file)?)
                .map_err(|_| unusable("key_file", key_file, "it holds no unencrypted PEM key"))?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unusable("key_file", key_file, error))
        }
        _ => Err(Error::Tls("set both tls.cert_file and tls.key_file, or neither".to_owned())),
    }
}

fn system_roots() -> Result<Arc<RootCertStore>, Error> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    let roots = ROOTS.get_or_init(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(roots)
    });
    if roots.is_empty() {
        let remedy = "the system has no root certificates; install them or set tls.ca_file";
        return Err(Error::Tls(remedy.to_owned()));
    }
    Ok(Arc::clone(roots))
}

fn private_verifier(path: &Path) -> Result<self_signed::Verifier, Error> {
    let listed = certificates("ca_file", path)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(listed.iter().cloned());
    let standard = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider())
        .build()
        .map_err(|_| unusable("ca_file", path, "its certificates are malformed"))?;
    Ok(self_signed::Verifier { standard, listed })
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(setting, path)?).collect();
    match found {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(setting, path, "it holds no PEM certificate")),
    }
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>, Error> {
    files::read(path).map_err(|error| unusable(setting, path, error))
}

fn unusable(setting: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Tls(format!("cannot use {} ({cause}); check tls.{setting}", path.display()))
}

fn handshake_error(error: &io::Error) -> Error {
    use rustls::Error::{AlertReceived, InvalidCertificate};
    let remedy = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => "use a name that the certificate has, in the URL or in tls.server_name",
        Some(InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. })) => {
            "renew the server's certificate, or check the clock"
        }
        Some(InvalidCertificate(_)) => "set tls.ca_file to the CA that signed the server's certificate",
        Some(AlertReceived(AlertDescription::NoApplicationProtocol)) => {
            "check whether this port takes gRPC or HTTP"
        }
        Some(AlertReceived(_)) => "if the server wants a client certificate, check tls.cert_file",
        _ => "if this port takes plain text, use http://",
    };
    Error::Tls(format!("{}; {remedy}", Printable(&error.to_string())))
}
