//! Certificates for the tests' sites, and the acceptors that present them.

use std::sync::Arc;

use tokio_rustls::{TlsAcceptor, rustls};

/// Returns a self-signed certificate in PEM, and its acceptor.
pub(crate) fn self_signed() -> (String, TlsAcceptor) {
    let certified = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("a certificate");
    (certified.cert.pem(), acceptor_for(&certified.cert, &certified.signing_key))
}

/// Returns the certificate of a new authority in PEM, and the acceptor of a certificate that it has signed for `hosts`.
pub(crate) fn signed_by_new_authority(hosts: &[&str]) -> (String, TlsAcceptor) {
    let new_key = || rcgen::KeyPair::generate().expect("a key");
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "Private authority");
    let authority = rcgen::CertifiedIssuer::self_signed(params, new_key()).expect("an authority");

    let key = new_key();
    let names = Vec::from_iter(hosts.iter().map(|host| (*host).to_owned()));
    let params = rcgen::CertificateParams::new(names).expect("a name");
    let certificate = params.signed_by(&key, &authority).expect("a certificate");
    (authority.pem(), acceptor_for(&certificate, &key))
}

fn acceptor_for(certificate: &rcgen::Certificate, key: &rcgen::KeyPair) -> TlsAcceptor {
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(key.serialize_der());
    #[expect(deprecated, reason = "ring builds quickly, and a fixture needs no post-quantum keys")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().expect("a version of TLS").with_no_client_auth();
    let config = config.with_single_cert(vec![certificate.der().clone()], key.into()).expect("a usable certificate");
    Arc::new(config).into()
}
