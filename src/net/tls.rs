//! The client's side of TLS. Files are read for each new connection, so renewed certificates are used.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::dial::Stream;
use super::error::Error;
use super::{self_signed, unverified};
use crate::config::{Tls, files};
use crate::model::text::Printable;

pub const ALPN_HTTP1: &[u8] = b"http/1.1";
pub const ALPN_HTTP2: &[u8] = b"h2";

/// What a kubeconfig gives in place of the files of [`Tls`]. It has no `Debug`: it holds a key.
#[derive(Default)]
pub struct InlineTls {
    pub ca: Option<Vec<u8>>,
    pub cert: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub skips_verification: bool,
}

/// `protocol` is the one application protocol to offer.
pub async fn handshake(
    stream: Stream,
    host: &str,
    tls: &Tls,
    inline: Option<&InlineTls>,
    protocol: &[u8],
) -> Result<Stream, Error> {
    let name = tls.server_name.as_deref().unwrap_or(host);
    let name = ServerName::try_from(name.to_owned()).map_err(|_| {
        Error::Tls(format!("{} cannot be a certificate's name; set tls.server_name", Printable(name)))
    })?;
    let mut config = config(tls, inline.unwrap_or(&InlineTls::default()))?;
    config.alpn_protocols = vec![protocol.to_vec()];
    config.resumption = Resumption::disabled();
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    Ok(Box::new(stream.map_err(|error| handshake_error(&error))?))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is small and simple to build")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn config(tls: &Tls, inline: &InlineTls) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Tls(error.to_string()))?;
    let builder = match Pem::of("ca_file", &tls.ca_file, &inline.ca)? {
        Some(ca) => builder.dangerous().with_custom_certificate_verifier(Arc::new(private_verifier(&ca)?)),
        None if inline.skips_verification => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(unverified::Verifier))
        }
        None => builder.with_root_certificates(system_roots()?),
    };
    match (
        Pem::of("cert_file", &tls.cert_file, &inline.cert)?,
        Pem::of("key_file", &tls.key_file, &inline.key)?,
    ) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(cert), Some(key)) => {
            let chain = cert.certificates()?;
            // The parser's own error may quote the key.
            let parsed = PrivateKeyDer::from_pem_slice(&key.bytes)
                .map_err(|_| key.unusable("it holds no unencrypted PEM key"))?;
            builder.with_client_auth_cert(chain, parsed).map_err(|error| key.unusable(error))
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

fn private_verifier(ca: &Pem) -> Result<self_signed::Verifier, Error> {
    let listed = ca.certificates()?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(listed.iter().cloned());
    let standard = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider())
        .build()
        .map_err(|_| ca.unusable("its certificates are malformed"))?;
    Ok(self_signed::Verifier { standard, listed })
}

/// Certificates or a key, and where they come from.
struct Pem<'a> {
    bytes: Vec<u8>,
    setting: &'static str,
    /// `None` if they are inline.
    path: Option<&'a Path>,
}

impl<'a> Pem<'a> {
    fn of(
        setting: &'static str,
        path: &'a Option<PathBuf>,
        inline: &Option<Vec<u8>>,
    ) -> Result<Option<Self>, Error> {
        let pem = Self { bytes: Vec::new(), setting, path: path.as_deref() };
        let bytes = match path {
            Some(path) => Some(files::read(path).map_err(|error| pem.unusable(error))?),
            None => inline.clone(),
        };
        Ok(bytes.map(|bytes| Self { bytes, ..pem }))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        match CertificateDer::pem_slice_iter(&self.bytes).collect::<Result<Vec<_>, _>>() {
            Ok(found) if !found.is_empty() => Ok(found),
            _ => Err(self.unusable("it holds no PEM certificate")),
        }
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        Error::Tls(match self.path {
            Some(path) => format!("cannot use {} ({cause}); check tls.{}", path.display(), self.setting),
            None => format!("cannot use a certificate or key ({cause}); check the kubeconfig"),
        })
    }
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
