//! The project file's section `temporal`, and the gRPC connection that it describes.

use std::str::FromStr;
use std::time::Duration;

use plimsoll_contract::{JobError, Parsed};
use schemars::JsonSchema;
use serde::Deserialize;
use tonic::Request;
use tonic::metadata::AsciiMetadataValue;
use tonic::metadata::errors::InvalidMetadataValue;
use tonic::transport::{self, Channel, ClientTlsConfig, Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often the connection is pinged. A server allows at most one ping in ten seconds.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// Sends jobs to workers through Temporal. This needs the cargo feature `temporal`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "temporal")]
pub(crate) struct Settings {
    /// The server's address, such as `https://HOST:7233`, or with `http://` for no TLS.
    address: Parsed<Address>,
    /// The Temporal namespace. The default is `default`.
    namespace: Option<String>,
    /// An API key, such as `${TEMPORAL_API_KEY}`.
    api_key: Option<Parsed<Authorization>>,
    /// The start of each task queue's name. The default is `plimsoll`.
    task_queue: Option<String>,
}

impl Settings {
    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    pub(crate) fn task_queue_prefix(&self) -> &str {
        self.task_queue.as_deref().unwrap_or("plimsoll")
    }

    /// Returns a channel that connects when it is first used, and again after a failure.
    pub(crate) fn channel(&self) -> Result<Channel, JobError> {
        let Parsed(Address(endpoint)) = &self.address;
        let mut endpoint = endpoint
            .clone()
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL);
        if endpoint.uri().scheme_str() == Some("https") {
            let tls = ClientTlsConfig::new().with_native_roots();
            endpoint = endpoint.tls_config(tls).map_err(JobError::permanent)?;
        }
        Ok(endpoint.connect_lazy())
    }

    /// Wraps a message in a request that has a timeout, the API key and the namespace.
    pub(crate) fn request<T>(&self, message: T, timeout: Duration) -> Request<T> {
        let mut request = Request::new(message);
        request.set_timeout(timeout);

        let headers = request.metadata_mut();
        if let Some(Parsed(Authorization(value))) = &self.api_key {
            headers.insert("authorization", value.clone());
        }
        // The message names the namespace too, so a name that no header can hold is left out here.
        if let Ok(namespace) = self.namespace().parse() {
            headers.insert("temporal-namespace", namespace);
        }
        request
    }
}

/// The address of a Temporal server.
#[derive(Clone)]
struct Address(Endpoint);

/// The address is not an HTTP or HTTPS URL. The source is the parser's error, if it is no URL at
/// all.
#[derive(Debug, thiserror::Error)]
#[error("the `address` must be like https://HOST:7233, or http:// without TLS")]
struct AddressError(#[source] Option<transport::Error>);

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let endpoint = Endpoint::from_str(text).map_err(|cause| AddressError(Some(cause)))?;
        match endpoint.uri().scheme_str() {
            Some("http" | "https") => Ok(Self(endpoint)),
            _ => Err(AddressError(None)),
        }
    }
}

/// The value of the `authorization` header, which is parsed from an API key.
#[derive(Clone)]
struct Authorization(AsciiMetadataValue);

#[derive(Debug, thiserror::Error)]
#[error("the `api_key` has characters that an HTTP header does not allow")]
struct ApiKeyError(#[from] InvalidMetadataValue);

impl FromStr for Authorization {
    type Err = ApiKeyError;

    fn from_str(api_key: &str) -> Result<Self, ApiKeyError> {
        let mut value: AsciiMetadataValue = format!("Bearer {}", api_key.trim()).parse()?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}
