//! How a server proves who it is.

use crate::{Error, Fingerprint};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::time::{Duration, SystemTime};

/// Browsers accept a fingerprint only for a certificate that is valid for under two weeks.
const VALIDITY: Duration = Duration::from_secs(13 * 86_400);
/// For clients whose clocks are behind.
const BACKDATING: Duration = Duration::from_secs(3_600);

/// A server's certificate chain and private key.
pub struct Certificate {
    /// Not empty.
    pub(crate) chain: Vec<CertificateDer<'static>>,
    pub(crate) key: PrivateKeyDer<'static>,
}

impl Certificate {
    /// A new certificate that no authority has signed. Clients trust it by its
    /// [fingerprint](Self::fingerprint). Browsers do so for 13 days, and native clients for ever.
    ///
    /// # Errors
    ///
    /// If the system has no randomness for a key.
    pub fn self_signed() -> Result<Self, Error> {
        let make = || {
            let (key, now) =
                (rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?, SystemTime::now());
            let mut params = rcgen::CertificateParams::new(["localhost".into()])?;
            (params.not_before, params.not_after) =
                ((now - BACKDATING).into(), (now + VALIDITY).into());
            Ok(Self { chain: vec![params.self_signed(&key)?.into()], key: key.into() })
        };
        make().map_err(|cause: rcgen::Error| Error::certificate(cause))
    }

    /// A chain and its key, from the contents of PEM files. The server's own certificate is first.
    ///
    /// # Errors
    ///
    /// If either does not hold what it should.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let no_key = |_| {
            Error::certificate("the key's PEM text has no whole, unencrypted `PRIVATE KEY` section")
        };
        Ok(Self {
            chain: read_pem(chain)?,
            key: PrivateKeyDer::from_pem_slice(unmarked(key)).map_err(no_key)?,
        })
    }

    /// What a client needs in order to trust this certificate alone.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.chain[0])
    }
}

/// At least one certificate.
pub(crate) fn read_pem(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(unmarked(pem)).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| {
        Error::certificate("the PEM text has no `BEGIN CERTIFICATE` section, or a broken one")
    })
}

/// Some editors start a file with a byte order mark.
fn unmarked(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

impl Fingerprint {
    pub(super) fn of(certificate: &CertificateDer<'_>) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, certificate).as_ref());
        Self(hash)
    }
}
