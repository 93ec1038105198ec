//! The section `temporal`, and the connection that it describes.

use std::str::FromStr;
use std::time::Duration;

use plimsoll_contract::{JobError, Parsed};
use serde::Deserialize;
use tonic::Request;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

const CONNECTING: Duration = Duration::from_secs(5);
/// A server takes a ping every ten seconds at most.
const PING: Duration = Duration::from_secs(30);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    address: Parsed<Address>,
    namespace: Option<String>,
    api_key: Option<Parsed<Key>>,
    pub(crate) task_queue: Option<String>,
}

#[derive(Clone)]
struct Address(Endpoint);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let endpoint = Endpoint::from_str(text)
            .ok()
            .filter(|own| matches!(own.uri().scheme_str(), Some("http" | "https")));
        endpoint.map(Self).ok_or_else(|| {
            "the `address` must be like https://HOST:7233, or http:// without TLS".into()
        })
    }
}

#[derive(Clone)]
struct Key(AsciiMetadataValue);

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut value: AsciiMetadataValue = format!("Bearer {}", text.trim())
            .parse()
            .map_err(|_| "the `api_key` has characters that no header can")?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

impl Settings {
    pub(crate) fn namespace(&self) -> String {
        self.namespace.clone().unwrap_or_else(|| "default".into())
    }

    /// It connects when it is used, and again after a failure.
    pub(crate) fn channel(&self) -> Result<Channel, JobError> {
        let endpoint = self
            .address
            .0
            .0
            .clone()
            .connect_timeout(CONNECTING)
            .http2_keep_alive_interval(PING);
        let has_tls = endpoint.uri().scheme_str() == Some("https");
        let endpoint = if has_tls {
            endpoint
                .tls_config(ClientTlsConfig::new().with_native_roots())
                .map_err(JobError::permanent)?
        } else {
            endpoint
        };
        Ok(endpoint.connect_lazy())
    }

    pub(crate) fn request<T>(&self, message: T, time: Duration) -> Request<T> {
        let mut request = Request::new(message);
        request.set_timeout(time);
        let headers = [
            ("authorization", self.api_key.clone().map(|key| key.0.0)),
            ("temporal-namespace", self.namespace().parse().ok()),
        ];
        for (name, value) in headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
        {
            request.metadata_mut().insert(name, value);
        }
        request
    }
}
