//! Builds the TLS configuration that a PostgreSQL URL asks for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::PostgresUrlError;

/// The TLS parameters of a URL. The files are read for each connection, so they may be rotated.
#[derive(Clone)]
pub(super) struct TlsSettings {
    /// Whether the server must present a trusted certificate for its name.
    pub(super) verifies_server: bool,
    /// The file of `sslrootcert`. Without one, the system's certificates are trusted.
    pub(super) root_certificates: Option<PathBuf>,
    /// The file of `sslcert`.
    pub(super) client_certificate: Option<PathBuf>,
    /// The file of `sslkey`.
    pub(super) client_key: Option<PathBuf>,
}

impl TlsSettings {
    pub(super) fn client_config(&self) -> Result<ClientConfig, PostgresUrlError> {
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;

        let builder = if self.verifies_server {
            builder.with_root_certificates(self.trusted_roots()?)
        } else {
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AcceptAnyCertificate(algorithms)))
        };

        match (&self.client_certificate, &self.client_key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(certificate_path), Some(key_path)) => {
                let key = PrivateKeyDer::from_pem_file(key_path)
                    .map_err(|error| unreadable(key_path, error))?;
                let certificates = read_certificates(certificate_path)?;
                Ok(builder.with_client_auth_cert(certificates, key)?)
            }
            _ => Err(PostgresUrlError::IncompleteClientCertificate),
        }
    }

    fn trusted_roots(&self) -> Result<RootCertStore, PostgresUrlError> {
        let certificates = match &self.root_certificates {
            Some(path) => read_certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Ok(roots)
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, PostgresUrlError> {
    CertificateDer::pem_file_iter(path)
        .and_then(|certificates| certificates.collect())
        .map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, source: pem::Error) -> PostgresUrlError {
    PostgresUrlError::UnreadablePem {
        path: path.into(),
        source,
    }
}

/// The verifier for `sslmode=require` and `prefer`: the connection is encrypted, but the server's
/// identity is not checked.
#[derive(Debug)]
struct AcceptAnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AcceptAnyCertificate {
    fn verify_server_cert(
        &self,
        _end_entity: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
