//! How a server proves who it is.

use crate::Error;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::fmt;
use std::str::FromStr;

/// A server's certificate chain and private key.
pub struct Certificate {
    /// Not empty.
    pub(crate) chain: Vec<CertificateDer<'static>>,
    pub(crate) key: PrivateKeyDer<'static>,
}

impl Certificate {
    /// A new certificate that no authority has signed. Clients trust it by its
    /// [fingerprint](Self::fingerprint).
    ///
    /// # Errors
    ///
    /// If the system has no randomness for a key.
    pub fn self_signed() -> Result<Self, Error> {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]);
        let rcgen::CertifiedKey { cert, signing_key } = made.map_err(Error::certificate)?;
        Ok(Self { chain: vec![cert.into()], key: signing_key.into() })
    }

    /// A chain and its key, from the contents of PEM files. The server's own certificate is first.
    ///
    /// # Errors
    ///
    /// If either does not hold what it should.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let no_key =
            |cause| Error::certificate(format_args!("no private key in the PEM text: {cause}"));
        Ok(Self {
            chain: read_pem(chain)?,
            key: PrivateKeyDer::from_pem_slice(key).map_err(no_key)?,
        })
    }

    /// What a client needs in order to trust this certificate alone.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.chain[0])
    }
}

/// At least one certificate.
pub(crate) fn read_pem(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let chain = Some(chain.map_err(Error::certificate)?).filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| Error::certificate("the PEM text has no `BEGIN CERTIFICATE` section"))
}

/// The SHA-256 hash of a certificate. As text it is 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, certificate).as_ref());
        Self(hash)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Also takes the form that OpenSSL prints, with capitals and colons.
impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        hex::FromHex::from_hex(text.trim().replace(':', ""))
            .map(Self)
            .map_err(|_| Error::Fingerprint)
    }
}
