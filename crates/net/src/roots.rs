//! Loads the certificates that Guichet trusts, in its own requests and in its browser.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio_rustls::rustls::pki_types::CertificateDer;

const PEM_BYTES_PER_LINE: usize = 48;

/// Holds the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. They are read once.
pub static TRUSTED_ROOTS: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
    let loaded = rustls_native_certs::load_native_certs();
    for error in &loaded.errors {
        tracing::debug!(%error, "Some trusted certificates could not be read.");
    }
    loaded.certs
});

/// Holds the same authorities as the text of a file, for programs in a sandbox.
pub static TRUSTED_ROOTS_AS_PEM: LazyLock<String> = LazyLock::new(|| {
    let encode = |root: &CertificateDer<'_>| {
        let lines = String::from_iter(root.chunks(PEM_BYTES_PER_LINE).map(|line| BASE64_STANDARD.encode(line) + "\n"));
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    TRUSTED_ROOTS.iter().map(encode).collect()
});
