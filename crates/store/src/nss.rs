//! Writes the certificate database of NSS, which is where Chromium on Linux looks for the roots that its user trusts.
//!
//! It is an SQLite file with a row for each PKCS #11 object. A column is named for an attribute's number, in hex.

use std::path::Path;

use rusqlite::{Connection, params};

use crate::error::StoreResult;

const CKO_CERTIFICATE: u32 = 1;
const CKC_X_509: u32 = 0;
const CKO_NSS_TRUST: u32 = 0xce53_4353;
const CKT_NSS_TRUSTED: u32 = 0xce53_4351;
const CKT_NSS_TRUSTED_DELEGATOR: u32 = 0xce53_4352;

/// The attributes are the class, token, private, label, value, certificate type, issuer, serial number, subject, id,
/// SHA-1 hash, and trust as a server.
const SCHEMA: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
    CREATE TABLE nssPublic (id PRIMARY KEY, a0, a1, a2, a3, a11, a80, a81, a82, a101, a102, ace5363b4, ace536358)";
const INSERT_CERTIFICATE: &str = "INSERT INTO nssPublic (id, a0, a1, a2, a3, a11, a80, a81, a82, a101)
    VALUES (?1, ?2, x'01', x'00', ?3, ?4, ?5, ?6, ?7, ?8)";
const INSERT_TRUST: &str = "INSERT INTO nssPublic (id, a0, a1, a2, a81, a82, ace5363b4, ace536358)
    VALUES (?1, ?2, x'01', x'00', ?3, ?4, ?5, ?6)";

/// Holds a certificate and its parts, each in DER.
pub struct TrustedCertificate {
    pub der: Vec<u8>,
    pub issuer: Vec<u8>,
    pub serial_number: Vec<u8>,
    pub subject: Vec<u8>,
    pub sha1: Vec<u8>,
    /// A certificate that is no authority is trusted for itself alone.
    pub is_authority: bool,
}

/// `folder` must have no database yet. NSS adds its other files when it opens this one.
pub fn write_database(folder: &Path, certificates: &[TrustedCertificate]) -> StoreResult<()> {
    let database = Connection::open(folder.join("cert9.db"))?;
    database.execute_batch(SCHEMA)?;
    for (certificate, id) in certificates.iter().zip((1_i64..).step_by(2)) {
        let TrustedCertificate { der, issuer, serial_number, subject, sha1, is_authority } = certificate;
        let label = format!("root {id}");
        let class = CKO_CERTIFICATE.to_be_bytes();
        let values = params![id, class, label.as_bytes(), der, CKC_X_509.to_be_bytes(), issuer, serial_number, subject];
        database.prepare_cached(INSERT_CERTIFICATE)?.execute(values)?;
        let trust = if *is_authority { CKT_NSS_TRUSTED_DELEGATOR } else { CKT_NSS_TRUSTED };
        let values = params![id + 1, CKO_NSS_TRUST.to_be_bytes(), issuer, serial_number, sha1, trust.to_be_bytes()];
        database.prepare_cached(INSERT_TRUST)?.execute(values)?;
    }
    Ok(database.execute_batch("COMMIT")?)
}
