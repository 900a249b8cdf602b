//! An upstream's `ca`, `client_cert` and `client_key`.

use std::sync::Arc;

use bytesize::MIB;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::Tls;
use super::field::Field;
use super::source::read_text;
use super::table::Table;

/// Several times a bundle of every public root.
const MAX_PEM_BYTES: u64 = 4 * MIB;

pub fn read(table: &mut Table<'_>) -> Tls {
    if table.reader.is_for_tests() {
        for key in ["ca", "client_cert", "client_key"] {
            table.optional(key);
        }
        return Tls {
            roots: RootCertStore::empty(),
            identity: None,
        };
    }
    let roots = table.optional("ca").and_then(|field| pem(field, roots));
    let identity = match (table.optional("client_cert"), table.optional("client_key")) {
        (Some(certificate), Some(key)) => identity(certificate, key),
        (Some(alone), None) | (None, Some(alone)) => {
            let message = "client_cert and client_key go together";
            alone.report_key(message, "add the other; both may name one file");
            None
        }
        (None, None) => None,
    };
    Tls {
        roots: roots.unwrap_or_else(RootCertStore::empty),
        identity,
    }
}

fn identity(certificate: Field<'_>, key: Field<'_>) -> Option<Arc<CertifiedKey>> {
    let chain = pem(certificate, certificates);
    let private = pem(key, |text| {
        PrivateKeyDer::from_pem_slice(text)
            .map_err(|_| "the file holds no unencrypted private key".to_owned())
    });
    let identity = CertifiedKey::from_der(chain?, private?, &crypto_provider());
    let report = |error: &rustls::Error| {
        let message = format!("client_key does not suit client_cert: {error}");
        key.report(message, "name the key that the certificate was issued for");
    };
    identity.inspect_err(report).ok().map(Arc::new)
}

fn pem<T>(field: Field<'_>, parse: impl FnOnce(&[u8]) -> Result<T, String>) -> Option<T> {
    let help = "write the path of a PEM file, relative to the config's folder";
    field.parse_secret(help, |path| {
        let text = read_text(&field.reader.source.resolve(path), MAX_PEM_BYTES)
            .map_err(|unreadable| format!("the file cannot be read: {}", unreadable.cause))?;
        parse(text.as_bytes())
    })
}

fn roots(text: &[u8]) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(text)? {
        roots
            .add(certificate)
            .map_err(|error| format!("the file holds a bad certificate: {error}"))?;
    }
    Ok(roots)
}

fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| "the file holds no certificate in PEM form".to_owned())
}

#[expect(
    deprecated,
    reason = "the provider with post-quantum key exchange is a second large C library to build"
)]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
