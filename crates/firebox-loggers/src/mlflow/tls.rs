//! Which servers are trusted, and which certificate is shown to them.
//!
//! The official client verifies with OpenSSL, and this one with webpki, which is stricter in one way
//! that matters: a server may not present the certificate of an authority. That is what
//! `openssl req -x509` makes. So a certificate that is itself among the trusted ones needs no
//! issuer, as long as it is in date and names the server.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firebox_core::{Context, Error, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore,
    SignatureScheme,
};

#[derive(Default)]
pub(super) struct Tls<'a> {
    /// A file or folder of certificates to trust in place of the public authorities.
    pub(super) certificates: Option<&'a Path>,
    pub(super) trusts_anyone: bool,
    /// A file with the client's certificates and its key.
    pub(super) identity: Option<&'a Path>,
}

impl Tls<'_> {
    pub(super) fn config(&self) -> Result<ClientConfig> {
        let provider = CryptoProvider::get_default().cloned();
        let provider = provider.unwrap_or_else(|| aws_lc_rs::default_provider().into());
        let mut roots = RootCertStore::empty();
        let mut listed = Vec::new();
        match self.certificates {
            Some(path) => {
                listed =
                    read_trusted(path).context(|| format!("cannot read {}", path.display()))?;
                roots.add_parsable_certificates(listed.iter().cloned());
                ensure!(!roots.is_empty(), "{} holds no certificate", path.display());
            }
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        }
        let webpki = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let webpki = webpki.build().map_err(Error::new)?;
        let verifier = Verifier { webpki, listed, trusts_anyone: self.trusts_anyone };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::new)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));

        let Some(path) = self.identity else { return Ok(config.with_no_client_auth()) };
        let identified = read_pem(path).and_then(|pem| {
            let key = PrivateKeyDer::from_pem_slice(&pem)
                .context(|| "it must hold a private key without a password")?;
            config.with_client_auth_cert(certificates(&pem)?, key).map_err(Error::new)
        });
        identified.context(|| format!("cannot use the client certificate {}", path.display()))
    }
}

fn read_trusted(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    if !path.is_dir() {
        return certificates(&read_pem(path)?);
    }
    // OpenSSL trusts only the files that `openssl rehash` has named, such as `5ad8a5d6.0`.
    let is_hashed = |file: &PathBuf| {
        file.extension().and_then(|ending| ending.to_str()?.parse::<u32>().ok()).is_some()
            && file.is_file()
    };
    let mut trusted = Vec::new();
    for entry in fs::read_dir(path)? {
        if let Some(file) = Some(entry?.path()).filter(is_hashed) {
            trusted.extend(certificates(&read_pem(&file)?)?);
        }
    }
    ensure!(!trusted.is_empty(), "a folder of certificates needs `openssl rehash`");
    Ok(trusted)
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let all = all.map_err(Error::new)?;
    ensure!(!all.is_empty(), "it holds no certificate in the PEM format");
    Ok(all)
}

#[derive(Debug)]
struct Verifier {
    webpki: Arc<WebPkiServerVerifier>,
    /// The user's own certificates.
    listed: Vec<CertificateDer<'static>>,
    trusts_anyone: bool,
}

/// Whether webpki found nothing that may vouch for a certificate. It checks the dates before that.
fn lacks_issuer(error: &CertificateError) -> bool {
    match error {
        CertificateError::Other(OtherError(cause)) => {
            cause.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
        }
        other => *other == CertificateError::UnknownIssuer,
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.trusts_anyone {
            return Ok(ServerCertVerified::assertion());
        }
        match self.webpki.verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(error)) if lacks_issuer(&error) => {
                if !self.listed.contains(certificate) {
                    let advice = "the server's certificate is not trusted: add it to the file in \
                                  MLFLOW_TRACKING_SERVER_CERT_PATH";
                    return Err(OtherError(Arc::new(Error::new(advice))).into());
                }
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // webpki cannot even read the oldest kind of certificate, to find its key.
        if self.trusts_anyone {
            return Ok(HandshakeSignatureValid::assertion());
        }
        self.webpki.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.trusts_anyone {
            return Ok(HandshakeSignatureValid::assertion());
        }
        self.webpki.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}
