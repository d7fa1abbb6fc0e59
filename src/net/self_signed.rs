//! Trusts a server whose own certificate is in `tls.ca_file`, as curl does.
//!
//! `openssl req -x509` marks its certificates as authorities, and by default names the host only in the
//! subject's common name. webpki refuses both. Here both pass, but only for a certificate that is in the
//! file byte for byte. Its dates, its name and the handshake's signature are still checked.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

/// In DER: the object identifier 2.5.4.3, and the tags of UTF8String and PrintableString.
const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
const TEXT_TAGS: [u8; 2] = [0x0c, 0x13];

#[derive(Debug)]
pub struct Verifier {
    pub standard: Arc<WebPkiServerVerifier>,
    /// The certificates in `tls.ca_file`.
    pub listed: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.standard.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            // webpki finds this only after the dates have passed its check.
            Err(error) if is_ca_used_as_end_entity(&error) && self.listed.contains(certificate) => {
                verify_name(certificate, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

fn is_ca_used_as_end_entity(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}

/// The common name counts only where there is no subject alternative name (RFC 6125, section 6.4.4).
fn verify_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), Error> {
    match verify_server_name(&ParsedCertificate::try_from(certificate)?, name) {
        Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }))
            if presented.is_empty() && has_common_name(certificate, &name.to_str()) =>
        {
            Ok(())
        }
        verdict => verdict,
    }
}

fn has_common_name(certificate: &CertificateDer<'_>, name: &str) -> bool {
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let subject = parsed.subject();
    memchr::memmem::find_iter(subject, &COMMON_NAME).any(|at| match subject.get(at + COMMON_NAME.len()..) {
        Some([tag, length, rest @ ..]) if TEXT_TAGS.contains(tag) => {
            rest.get(..usize::from(*length)).is_some_and(|text| text.eq_ignore_ascii_case(name.as_bytes()))
        }
        _ => false,
    })
}
