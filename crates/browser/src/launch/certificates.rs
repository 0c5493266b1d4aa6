//! Gives Chromium the roots that `http_request` trusts. It reads neither the system's bundle nor `SSL_CERT_FILE`, but
//! only a database in its user's home, so it gets a home of its own. Chromium still checks each chain, name and date.

use std::{io, path::Path};

use guichet_net::TRUSTED_ROOTS;
use guichet_store::nss::{self, TrustedCertificate};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use x509_parser::{parse_x509_certificate, x509::X509Version};

const DER_INTEGER_TAG: u8 = 2;

pub(super) fn install_roots(home: &Path) -> io::Result<()> {
    let folder = home.join(".pki/nssdb");
    std::fs::create_dir_all(&folder)?;
    let certificates = Vec::from_iter(TRUSTED_ROOTS.iter().filter_map(|der| read_certificate(der)));
    nss::write_database(&folder, &certificates).map_err(io::Error::other)
}

/// A certificate that cannot be read is left out, as `http_request` leaves it out.
fn read_certificate(der: &[u8]) -> Option<TrustedCertificate> {
    let (_, certificate) = parse_x509_certificate(der).ok()?;
    let serial = certificate.raw_serial();
    let serial_length = i8::try_from(serial.len()).ok()?.cast_unsigned();
    Some(TrustedCertificate {
        der: der.to_vec(),
        issuer: certificate.issuer().as_raw().to_vec(),
        serial_number: [&[DER_INTEGER_TAG, serial_length], serial].concat(),
        subject: certificate.subject().as_raw().to_vec(),
        sha1: digest(&SHA1_FOR_LEGACY_USE_ONLY, der).as_ref().to_vec(),
        // The first version of X.509 had no way to say so.
        is_authority: certificate.is_ca() || certificate.version() == X509Version::V1,
    })
}
