use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use plimsoll_contract::Digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Where a database is, and how to reach it: over TLS, unless it is on this machine. No error has the URL.
#[derive(Clone)]
pub struct PostgresUrl {
    /// That of a store.
    pub(super) schema: String,
    config: Config,
    verifies: bool,
    /// `sslrootcert`, `sslcert` and `sslkey`.
    files: [Option<PathBuf>; 3],
}

impl PostgresUrl {
    /// `path` places the files that the URL names.
    ///
    /// # Errors
    /// If it is no such URL.
    pub fn new(
        url: &str,
        password: Option<&str>,
        path: impl Fn(&str) -> PathBuf,
    ) -> Result<Self, String> {
        const FILES: [&str; 3] = ["sslrootcert", "sslcert", "sslkey"];
        let (address, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let pairs = || query.split('&').filter_map(|pair| pair.split_once('='));
        let own = |wanted: &str| {
            pairs()
                .rfind(|(name, _)| *name == wanted)
                .map(|(_, value)| percent_decode_str(value).decode_utf8_lossy())
        };
        let others = pairs()
            .filter(|(name, _)| !["sslmode", "schema"].contains(name) && !FILES.contains(name))
            .map(|(name, value)| format!("{name}={value}"));
        let config = format!("{address}?{}", Vec::from_iter(others).join("&"))
            .parse::<Config>()
            .ok()
            .filter(|own| address.contains("://") && !own.get_hosts().is_empty());
        let mut config = config.ok_or("the `url` must be like postgres://user:password@host:5432/database, with what is special in them percent-encoded")?;
        let is_local = config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(|host| {
            !matches!(host, Host::Tcp(name) if name != "localhost" && !name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback()))
        });
        let files = FILES.map(|name| {
            own(name)
                .filter(|value| value != "system")
                .map(|value| path(&value))
        });
        let (mode, verifies) = match own("sslmode").as_deref() {
            None if is_local && files[0].is_none() => (SslMode::Prefer, false),
            None | Some("verify-full" | "verify-ca") => (SslMode::Require, true),
            Some("require") => (SslMode::Require, own("sslrootcert").is_some()),
            Some("prefer" | "allow") => (SslMode::Prefer, false),
            Some("disable") => (SslMode::Disable, false),
            Some(_) => {
                return Err(
                    "`sslmode` is one of disable, prefer, require, verify-ca and verify-full"
                        .into(),
                );
            }
        };
        let (timeout, name) = (
            config.get_connect_timeout().copied(),
            config
                .get_application_name()
                .unwrap_or("plimsoll")
                .to_owned(),
        );
        config
            .ssl_mode(mode)
            .connect_timeout(timeout.unwrap_or(Duration::from_secs(15)))
            .keepalives_idle(Duration::from_secs(10))
            .keepalives_interval(Duration::from_secs(5))
            .keepalives_retries(4)
            .application_name(&name);
        password
            .into_iter()
            .filter(|own| !own.is_empty())
            .fold(&mut config, Config::password);
        if own("schema").is_some_and(|name| !(1..=63).contains(&name.len())) {
            return Err("a `schema` has 1 to 63 bytes".into());
        }
        Ok(Self {
            schema: own("schema").map_or("plimsoll".into(), Into::into),
            config,
            verifies,
            files,
        })
    }

    /// Its first host.
    pub fn host(&self) -> String {
        if let Some(Host::Tcp(name)) = self.config.get_hosts().first() {
            name.clone()
        } else {
            "PostgreSQL".into()
        }
    }

    /// It is the same for every user of one database.
    pub fn identity(&self) -> Digest {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        Digest::of([format!(
            "{:?}",
            (
                self.config.get_hosts(),
                port,
                self.config.get_dbname().or(self.config.get_user())
            )
        )])
    }

    /// For a client of the version that this crate uses.
    #[doc(hidden)]
    pub fn parts(&self) -> Result<(Config, MakeRustlsConnect), String> {
        Ok((self.config.clone(), MakeRustlsConnect::new(self.tls()?)))
    }

    /// The schema that a store there is in.
    pub fn schema(&self) -> &str {
        &self.schema
    }

    fn tls(&self) -> Result<ClientConfig, String> {
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let unreadable = |path: &PathBuf, error| format!("{}: {error}", path.display());
        let certificates = |path: &PathBuf| {
            CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .map_err(|error| unreadable(path, error))
        };
        let [root, certificate, key] = &self.files;
        let builder = if self.verifies {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(root.as_ref().map_or_else(
                || Ok(rustls_native_certs::load_native_certs().certs),
                certificates,
            )?);
            builder.with_root_certificates(roots)
        } else {
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
        };
        match (certificate, key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(certificate), Some(key)) => {
                let key =
                    PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
                builder
                    .with_client_auth_cert(certificates(certificate)?, key)
                    .map_err(|error| error.to_string())
            }
            _ => Err("`sslcert` and `sslkey` go together".into()),
        }
    }
}

/// What `sslmode=require` means: the connection is private, and the server may be anyone.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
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
