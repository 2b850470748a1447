//! TLS as a client of an HTTPS server, which is trusted by its name and not by a fingerprint.

use std::sync::Arc;

use dfs_protocol::{Context, Error, Result, Settings, settings};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

/// Unless `is_secure`, it trusts nobody, and reads no certificates.
pub fn client_config(is_secure: bool, settings: &Settings) -> Result<ClientConfig> {
    let roots = if is_secure { roots(settings)? } else { RootCertStore::empty() };
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let versions =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = versions.map_err(|error| Error::invalid("TLS", error))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn roots(settings: &Settings) -> Result<RootCertStore> {
    let (path, mut roots) = (settings.get(&settings::WEBHDFS_CA_FILE), RootCertStore::empty());
    if path.is_empty() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(roots);
    }
    let text = std::fs::read(&path).about(&path)?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text).flatten());
    if roots.is_empty() {
        return Err(Error::invalid(path, "Holds no certificate in PEM form"));
    }
    Ok(roots)
}

/// Why a connection failed, in a few words.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(deeper) = error.source() {
        error = deeper;
    }
    match error.to_string() {
        cause if cause.contains("UnknownIssuer") => {
            format!("its certificate is not trusted; set {}", settings::WEBHDFS_CA_FILE.key)
        }
        cause => cause.split(" (os error ").next().unwrap_or_default().into(),
    }
}
