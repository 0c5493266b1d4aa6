//! Loads the certificates that Guichet trusts, in its own requests and in its browser.

use std::sync::LazyLock;

use tokio_rustls::rustls::pki_types::CertificateDer;

/// Holds the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. They are read once.
pub static TRUSTED_ROOTS: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
    let loaded = rustls_native_certs::load_native_certs();
    for error in &loaded.errors {
        tracing::debug!(%error, "Some trusted certificates could not be read.");
    }
    loaded.certs
});
