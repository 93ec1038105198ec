//! Parses a `postgres://` URL into the settings of a connection.

use std::borrow::Cow;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use plimsoll_contract::Digest;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::TlsSettings;

/// The URL's parameters that this module interprets. The driver gets all the others.
const RESERVED_PARAMETERS: [&str; 5] = ["schema", "sslmode", "sslrootcert", "sslcert", "sslkey"];

const DEFAULT_SCHEMA: &str = "plimsoll";
const DEFAULT_APPLICATION_NAME: &str = "plimsoll";
const DEFAULT_PORT: u16 = 5432;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// PostgreSQL would silently cut off a longer name.
const MAX_SCHEMA_BYTES: usize = 63;

/// Where a PostgreSQL database is, and how to connect to it.
///
/// Unless the URL has an `sslmode`, a server on another machine must offer TLS with a valid
/// certificate.
#[derive(Clone)]
pub struct PostgresUrl {
    schema: String,
    config: Config,
    tls: TlsSettings,
}

/// Why a PostgreSQL URL cannot be used. No variant repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PostgresUrlError {
    /// The text is not a URL with a host, or the driver refuses one of its parameters.
    #[error(
        "the `url` must be like postgres://user:password@host:5432/database, \
         with what is special in them percent-encoded"
    )]
    Malformed,
    /// The `sslmode` parameter has an unknown value.
    #[error("`sslmode` is one of disable, prefer, require, verify-ca and verify-full")]
    UnknownSslMode,
    /// The `schema` parameter is empty or too long.
    #[error("a `schema` has 1 to 63 bytes")]
    SchemaLength,
    /// The URL has only one of `sslcert` and `sslkey`.
    #[error("`sslcert` and `sslkey` go together")]
    IncompleteClientCertificate,
    /// A file of certificates or a key cannot be read.
    #[error("{}: {source}", path.display())]
    UnreadablePem {
        /// The file that the URL names.
        path: PathBuf,
        /// What is wrong with the file.
        source: rustls::pki_types::pem::Error,
    },
    /// The TLS library refuses the settings, for example a key that does not fit its certificate.
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

impl PostgresUrl {
    /// Parses a URL. A `password` that is not empty replaces the URL's. `resolve_path` turns the
    /// names of the certificate and key files in the URL into paths.
    ///
    /// # Errors
    /// Fails if the text is not such a URL, or if its `sslmode` or `schema` is invalid.
    pub fn new(
        url: &str,
        password: Option<&str>,
        resolve_path: impl Fn(&str) -> PathBuf,
    ) -> Result<Self, PostgresUrlError> {
        let url = url.trim();
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let parameters = Parameters(query);

        let mut config = driver_config(address, &parameters)?;
        if let Some(password) = password
            && !password.is_empty()
        {
            config.password(password);
        }

        // As in libpq, `sslrootcert=system` stands for the system's certificates.
        let file = |name: &str| {
            let value = parameters.get(name)?;
            (value != "system").then(|| resolve_path(&value))
        };
        let root_certificates = file("sslrootcert");
        let may_skip_tls = is_local(&config) && root_certificates.is_none();
        let (ssl_mode, verifies_server) = match parameters.get("sslmode").as_deref() {
            None if may_skip_tls => (SslMode::Prefer, false),
            None | Some("verify-full" | "verify-ca") => (SslMode::Require, true),
            Some("require") => (SslMode::Require, parameters.get("sslrootcert").is_some()),
            Some("prefer" | "allow") => (SslMode::Prefer, false),
            Some("disable") => (SslMode::Disable, false),
            Some(_) => return Err(PostgresUrlError::UnknownSslMode),
        };
        config.ssl_mode(ssl_mode);
        let tls = TlsSettings {
            verifies_server,
            root_certificates,
            client_certificate: file("sslcert"),
            client_key: file("sslkey"),
        };

        let schema = parameters.get("schema").unwrap_or(DEFAULT_SCHEMA.into());
        if schema.is_empty() || schema.len() > MAX_SCHEMA_BYTES {
            return Err(PostgresUrlError::SchemaLength);
        }

        Ok(Self {
            schema: schema.into_owned(),
            config,
            tls,
        })
    }

    /// Returns the name of the first host, or "PostgreSQL" for a Unix socket.
    pub fn host(&self) -> String {
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            _ => "PostgreSQL".into(),
        }
    }

    /// Returns the schema that a store at this URL is in.
    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// Returns a digest of the hosts, the port and the database. It is the same for every user of
    /// one database.
    pub fn identity(&self) -> Digest {
        let hosts = self.config.get_hosts();
        let port = self.config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        // Without a database in the URL, the server takes the one that is named after the user.
        let database = self.config.get_dbname().or(self.config.get_user());
        Digest::from_parts([format!("{:?}", (hosts, port, database))])
    }

    /// Returns what `tokio_postgres` needs in order to connect.
    ///
    /// It is hidden because the types belong to the version of the driver that this crate uses.
    #[doc(hidden)]
    pub fn parts(&self) -> Result<(Config, MakeRustlsConnect), PostgresUrlError> {
        let connector = MakeRustlsConnect::new(self.tls.client_config()?);
        Ok((self.config.clone(), connector))
    }
}

/// The query string of a URL.
struct Parameters<'a>(&'a str);

impl<'a> Parameters<'a> {
    /// Returns each name with its value, still percent-encoded.
    fn pairs(&self) -> impl DoubleEndedIterator<Item = (&'a str, &'a str)> {
        self.0.split('&').filter_map(|pair| pair.split_once('='))
    }

    /// Returns a parameter's decoded value. If it is repeated, the last one counts.
    fn get(&self, wanted: &str) -> Option<Cow<'a, str>> {
        let (_, value) = self.pairs().rfind(|(name, _)| *name == wanted)?;
        Some(percent_decode_str(value).decode_utf8_lossy())
    }
}

/// Has the driver parse the address and its parameters, and adds our defaults.
fn driver_config(address: &str, parameters: &Parameters<'_>) -> Result<Config, PostgresUrlError> {
    let driver_parameters: Vec<String> = parameters
        .pairs()
        .filter(|(name, _)| !RESERVED_PARAMETERS.contains(name))
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    // The driver's error is dropped, because it may quote a part of the password.
    let mut config: Config = format!("{address}?{}", driver_parameters.join("&"))
        .parse()
        .map_err(|_| PostgresUrlError::Malformed)?;
    if !address.contains("://") || config.get_hosts().is_empty() {
        return Err(PostgresUrlError::Malformed);
    }

    if config.get_connect_timeout().is_none() {
        config.connect_timeout(DEFAULT_CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name(DEFAULT_APPLICATION_NAME);
    }
    // These notice within 30 seconds that the server's machine is gone.
    config
        .keepalives_idle(Duration::from_secs(10))
        .keepalives_interval(Duration::from_secs(5))
        .keepalives_retries(4);
    Ok(config)
}

/// Returns whether every host is on this machine.
fn is_local(config: &Config) -> bool {
    config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_local_host)
}

fn is_local_host(host: &Host) -> bool {
    let Host::Tcp(name) = host else {
        // It is a Unix socket.
        return true;
    };
    name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
