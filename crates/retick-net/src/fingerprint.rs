//! The short form of a certificate.

use crate::Error;
use std::fmt;
use std::str::FromStr;

/// The SHA-256 hash of a certificate. As text it is 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub(crate) [u8; 32]);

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
