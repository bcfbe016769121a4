//! How a client decides that it has reached the right server.

use super::certificate::read_pem;
use super::quic::provider;
use crate::{Error, Fingerprint};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use std::sync::Arc;

/// Which servers a client accepts. There is no way to accept any server.
#[derive(Clone, Debug)]
pub struct Trust(pub(crate) Arc<dyn ServerCertVerifier>);

impl Trust {
    /// The server that holds the key of exactly this certificate, whatever its name or dates.
    pub fn fingerprint(fingerprint: Fingerprint) -> Self {
        Self(Arc::new(Pinned(fingerprint, provider().signature_verification_algorithms)))
    }

    /// A server whose certificate the operating system trusts for the host in its address.
    ///
    /// # Errors
    ///
    /// If the system's authorities cannot be loaded.
    pub fn system() -> Result<Self, Error> {
        let verifier = rustls_platform_verifier::Verifier::new(provider());
        Ok(Self(Arc::new(verifier.map_err(Error::certificate)?)))
    }

    /// A server whose certificate one of these authorities has signed for the host in its address.
    /// `pem` is the contents of a PEM file.
    ///
    /// # Errors
    ///
    /// If it holds no certificate, or a broken one.
    pub fn authorities(pem: &[u8]) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        read_pem(pem)?
            .into_iter()
            .try_for_each(|root| roots.add(root))
            .map_err(Error::certificate)?;
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider());
        Ok(Self(verifier.build().map_err(Error::certificate)?))
    }
}

#[derive(Debug)]
struct Pinned(Fingerprint, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (found, pinned) = (Fingerprint::of(certificate), self.0);
        let wrong = || format!("the server's fingerprint is {found}, not {pinned}");
        (found == pinned)
            .then(ServerCertVerified::assertion)
            .ok_or_else(|| rustls::Error::General(wrong()))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}
