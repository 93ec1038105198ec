//! Email and Slack. Both get plain text, and no error has a password or a URL.

use std::str::FromStr;
use std::time::Duration;

use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Message};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::{SmtpTransport, Transport};
use percent_encoding::percent_decode_str;
use plimsoll_contract::Parsed;
use plimsoll_runtime::OneOrMany;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::Kind;

const TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Letter {
    /// It is the same on every try.
    pub(super) id: String,
    pub(super) subject: String,
    pub(super) text: String,
}

pub(super) trait Channel: Sync {
    /// The kinds that it wants, unless that is all.
    fn kinds(&self) -> Option<&[Kind]>;

    fn send(&self, letter: &Letter) -> Result<(), String>;
}

/// A URL with one of two schemes: `smtp` and `smtps`, or else `http` and `https`.
#[derive(Clone)]
struct Address<const IS_MAIL: bool>(Url);

impl<const IS_MAIL: bool> FromStr for Address<IS_MAIL> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scheme = if IS_MAIL { "smtp" } else { "http" };
        let url = Url::parse(text.trim()).ok().filter(|url| {
            url.has_host() && matches!(url.scheme().strip_prefix(scheme), Some("" | "s"))
        });
        url.map(Self).ok_or_else(|| {
            format!("this must be a URL that starts with {scheme}s:// or {scheme}://")
        })
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Email {
    server: Parsed<Address<true>>,
    password: Option<String>,
    /// `false` for a relay that has none. The default is `true`, unless the server is on this machine.
    tls: Option<bool>,
    from: Parsed<Mailbox>,
    to: OneOrMany<Parsed<Mailbox>>,
    on: Option<Vec<Kind>>,
}

impl Email {
    fn transport(&self) -> Result<SmtpTransport, lettre::transport::smtp::Error> {
        let (url, decoded) = (&self.server.0.0, |text| {
            percent_decode_str(text).decode_utf8_lossy().into_owned()
        });
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost"
            || host
                .parse::<std::net::IpAddr>()
                .is_ok_and(|own| own.is_loopback());
        let (port, tls) = match url.scheme() {
            "smtps" => (465, Tls::Wrapper(TlsParameters::new(host.into())?)),
            _ if self.tls.unwrap_or(!is_local) => {
                (587, Tls::Required(TlsParameters::new(host.into())?))
            }
            _ => (25, Tls::None),
        };
        let builder = SmtpTransport::builder_dangerous(host)
            .port(url.port().unwrap_or(port))
            .tls(tls)
            .timeout(Some(TIMEOUT));
        let password = self.password.clone().or(url.password().map(decoded));
        Ok(password
            .into_iter()
            .fold(builder, |own, password| {
                own.credentials(Credentials::new(decoded(url.username()), password))
            })
            .build())
    }
}

impl Channel for Email {
    fn kinds(&self) -> Option<&[Kind]> {
        self.on.as_deref()
    }

    fn send(&self, letter: &Letter) -> Result<(), String> {
        let head = Message::builder()
            .from(self.from.0.clone())
            .subject(letter.subject.replace(char::is_control, " "));
        let head = head
            .message_id(Some(format!(
                "<{}@{}>",
                letter.id,
                self.from.0.email.domain()
            )))
            .header(ContentType::TEXT_PLAIN);
        let message = self
            .to
            .0
            .iter()
            .fold(head, |head, to| head.to(to.0.clone()))
            .body(letter.text.clone())
            .map_err(|error| error.to_string())?;
        self.transport()
            .and_then(|own| own.send(&message))
            .map(drop)
            .map_err(|error| error.to_string())
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Slack {
    webhook: Parsed<Address<false>>,
    on: Option<Vec<Kind>>,
}

impl Channel for Slack {
    fn kinds(&self) -> Option<&[Kind]> {
        self.on.as_deref()
    }

    fn send(&self, letter: &Letter) -> Result<(), String> {
        let text = format!("{}\n{}", letter.subject, letter.text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        let (url, body) = (
            &self.webhook.0.0,
            json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false }),
        );
        let client = reqwest::blocking::Client::builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        let client = if url.scheme() == "http" {
            client.tls_certs_only([])
        } else {
            client
        };
        let sent = client.build().and_then(|own| {
            own.post(url.clone())
                .header("content-type", "application/json")
                .body(body.to_string())
                .send()
        });
        match sent.map_err(reqwest::Error::without_url) {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(format!("Slack answered {}", reply.status())),
            Err(error) => Err(std::iter::successors(
                Some(&error as &dyn std::error::Error),
                |own| own.source(),
            )
            .last()
            .unwrap_or(&error)
            .to_string()),
        }
    }
}

/// The program may have chosen one already.
pub(super) fn choose_cryptography() {
    #[allow(deprecated, reason = "the other provider takes minutes to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
