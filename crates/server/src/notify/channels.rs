//! The channels that notifications are sent through: email and Slack.
//!
//! Both get plain text. Each tries once, since the outbox schedules the further tries. No error
//! message contains a password or a URL.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Message};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::transport::smtp::{self, SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use lettre::{SmtpTransport, Transport};
use percent_encoding::percent_decode_str;
use plimsoll_contract::Parsed;
use plimsoll_handler::OneOrMany;
use plimsoll_net::{Client, ClientOptions, HttpError, Request, StatusCode, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Kind;

const TIMEOUT: Duration = Duration::from_secs(20);

/// Somewhere to send notifications.
pub(super) trait Channel: Sync {
    /// Returns the kinds of notification that the channel wants, or `None` if it wants all.
    fn kinds(&self) -> Option<&[Kind]>;

    /// Sends one notification. It blocks.
    fn send(&self, message: &OutgoingMessage) -> Result<(), SendError>;
}

/// A notification as it is sent.
pub(super) struct OutgoingMessage {
    /// The same on every try, so that a mail server can drop a repeat.
    pub(super) id: String,
    pub(super) subject: String,
    pub(super) text: String,
}

/// Why a notification was not delivered.
#[derive(Debug, thiserror::Error)]
pub(super) enum SendError {
    #[error(transparent)]
    InvalidEmail(#[from] lettre::error::Error),
    #[error(transparent)]
    Smtp(#[from] smtp::Error),
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("Slack answered {0}")]
    SlackRefused(StatusCode),
}

/// Sends notifications by email.
#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(rename = "EmailChannel")]
#[serde(deny_unknown_fields)]
pub(super) struct Email {
    /// The mail server, as `smtp://user@host` or `smtps://user@host`, with an optional port.
    server: Parsed<SmtpUrl>,
    /// The password, in place of any in the server's URL.
    password: Option<String>,
    /// Whether an `smtp://` server must offer STARTTLS. By default it must, unless it is on this
    /// machine.
    tls: Option<bool>,
    /// The sender's address.
    from: Parsed<Mailbox>,
    /// The recipient's address, or a list of them.
    to: OneOrMany<Parsed<Mailbox>>,
    /// The kinds of notification to send. By default all are sent.
    on: Option<Vec<Kind>>,
}

impl Email {
    fn build_email(&self, message: &OutgoingMessage) -> Result<Message, lettre::error::Error> {
        let Parsed(from) = &self.from;
        let mut builder = Message::builder()
            .from(from.clone())
            .subject(message.subject.replace(char::is_control, " "))
            .message_id(Some(format!("<{}@{}>", message.id, from.email.domain())))
            .header(ContentType::TEXT_PLAIN);
        for Parsed(recipient) in &self.to.0 {
            builder = builder.to(recipient.clone());
        }
        builder.body(message.text.clone())
    }

    fn transport(&self) -> Result<SmtpTransport, smtp::Error> {
        plimsoll_net::install_tls_provider();
        let Parsed(SmtpUrl(url)) = &self.server;
        // A URL has brackets around an IPv6 address.
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);

        let tls = if url.scheme() == "smtps" {
            Tls::Wrapper(TlsParameters::new(host.into())?)
        } else if self.tls.unwrap_or(!is_this_machine(host)) {
            Tls::Required(TlsParameters::new(host.into())?)
        } else {
            Tls::None
        };
        let default_port = match tls {
            Tls::Wrapper(_) => SUBMISSIONS_PORT,
            Tls::Required(_) => SUBMISSION_PORT,
            _ => SMTP_PORT,
        };
        let mut builder = SmtpTransport::builder_dangerous(host)
            .port(url.port().unwrap_or(default_port))
            .tls(tls)
            .timeout(Some(TIMEOUT));

        if let Some(password) = self.password.clone().or(url.password().map(percent_decode)) {
            let user = percent_decode(url.username());
            builder = builder.credentials(Credentials::new(user, password));
        }
        Ok(builder.build())
    }
}

impl Channel for Email {
    fn kinds(&self) -> Option<&[Kind]> {
        self.on.as_deref()
    }

    fn send(&self, message: &OutgoingMessage) -> Result<(), SendError> {
        let email = self.build_email(message)?;
        self.transport()?.send(&email)?;
        Ok(())
    }
}

fn is_this_machine(host: &str) -> bool {
    let address = host.parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Posts notifications to Slack.
#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(rename = "SlackChannel")]
#[serde(deny_unknown_fields)]
pub(super) struct Slack {
    /// The URL of an incoming webhook.
    webhook: Parsed<HttpUrl>,
    /// The kinds of notification to send. By default all are sent.
    on: Option<Vec<Kind>>,
}

impl Channel for Slack {
    fn kinds(&self) -> Option<&[Kind]> {
        self.on.as_deref()
    }

    fn send(&self, message: &OutgoingMessage) -> Result<(), SendError> {
        // Unescaped, a cell's text such as `<!channel>` would be a mention or a link.
        let text = format!("{}\n{}", message.subject, message.text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        let body = json!({
            "text": text,
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
        });

        let Parsed(HttpUrl(url)) = &self.webhook;
        let options = ClientOptions {
            timeout: TIMEOUT,
            ..ClientOptions::default()
        };
        let client = Client::new(&[url], &options)?;
        let response = client.send(&Request::post_json(url, &body.to_string()))?;
        if !response.status().is_success() {
            return Err(SendError::SlackRefused(response.status()));
        }
        Ok(())
    }
}

/// A URL whose scheme is `smtp` or `smtps`.
#[derive(Clone)]
struct SmtpUrl(Url);

/// A URL whose scheme is `http` or `https`.
#[derive(Clone)]
struct HttpUrl(Url);

#[derive(Debug, thiserror::Error)]
#[error("this must be a URL that starts with {scheme}s:// or {scheme}://")]
struct InvalidUrl {
    scheme: &'static str,
}

impl FromStr for SmtpUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        parse_url(text, "smtp").map(Self)
    }
}

impl FromStr for HttpUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        parse_url(text, "http").map(Self)
    }
}

/// Parses a URL that has a host, and `scheme` with or without a final `s`.
fn parse_url(text: &str, scheme: &'static str) -> Result<Url, InvalidUrl> {
    let has_scheme = |url: &Url| matches!(url.scheme().strip_prefix(scheme), Some("" | "s"));
    match Url::parse(text.trim()) {
        Ok(url) if url.has_host() && has_scheme(&url) => Ok(url),
        _ => Err(InvalidUrl { scheme }),
    }
}
