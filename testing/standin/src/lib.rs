//! An HTTP server on loopback that stands in for one project of Cognite Data Fusion. It is strict about the protocol's
//! documented limits, and takes the worse reading where the documents leave one open.

pub mod estate;
mod filters;
mod instances;
mod products;
mod queries;
mod schema;
mod streams;

use std::collections::{HashMap, VecDeque};
use std::io::Read;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

pub use instances::Instances;
pub use products::Products;
pub use schema::Schema;
use serde_json::{Value, json};
pub use streams::Streams;
use tiny_http::{Header, Request, Response, Server};

/// A token that never expires.
pub const TOKEN: &str = "a-secret-token";
/// The secret of the client `plimsoll`, for `/token`.
pub const SECRET: &str = "a secret&more";
const PROJECT: &str = "/api/v1/projects/test/";
/// They read and parse side by side, and take turns at the state.
const THREADS: usize = 2;

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Nothing does.
    None,
    /// It is refused with this status.
    Status(u16),
    /// It is carried out, and then answered with this status.
    After(u16),
    /// It is carried out, and its reply is cut off.
    CutOff,
    /// Only the first half of a write of records is stored.
    Partial,
    /// The token that `/token` gave has just expired.
    Expired,
}

/// Called with each request's path and body, before it is answered.
pub type Hook = Box<dyn FnMut(&mut State, &str, &Value) + Send>;

/// What a test can see and change.
#[derive(Default)]
#[allow(missing_docs, reason = "their types say")]
pub struct State {
    pub schema: Schema,
    pub instances: Instances,
    pub streams: Streams,
    pub products: Products,
    /// For the next requests.
    pub faults: VecDeque<Fault>,
    pub hook: Option<Hook>,
    /// How many tokens it has given. Only the last is good.
    pub tokens: u32,
    has_expired: bool,
}

/// It serves until it is dropped.
pub struct StandIn {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
    threads: Vec<JoinHandle<()>>,
}

/// A status, and a message.
type Refusal = (u16, String);
/// A status, and JSON.
type Reply = Result<(u16, String), Refusal>;

fn ok(reply: &Value) -> Reply {
    Ok((200, reply.to_string()))
}

fn require(holds: bool, complaint: impl ToString) -> Result<(), Refusal> {
    if holds {
        Ok(())
    } else {
        Err((400, complaint.to_string()))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A body's `items`, of which there must be one to `most`.
fn items(body: &Value, most: usize) -> Result<&[Value], Refusal> {
    require(
        (1..=most).contains(&list(&body["items"]).len()),
        format!("items: size must be between 1 and {most}"),
    )
    .map(|()| list(&body["items"]))
}

fn limit(given: &Value, usual: usize, most: usize) -> Result<usize, Refusal> {
    let limit = if given.is_null() {
        usual
    } else {
        given.as_u64().unwrap_or(0) as usize
    };
    require(
        (1..=most).contains(&limit),
        format!("limit: must be between 1 and {most}"),
    )
    .map(|()| limit)
}

impl StandIn {
    /// Starts one on a free port, with nothing in it.
    ///
    /// # Errors
    /// If there is none.
    pub fn empty() -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        // Connections inherit it. Without it the end of a reply waits 40 ms for an acknowledgement.
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        let (server, state) = (
            Arc::new(Server::from_listener(listener, None).map_err(std::io::Error::other)?),
            Arc::<Mutex<State>>::default(),
        );
        let serve = |_| {
            let (requests, shared) = (Arc::clone(&server), Arc::clone(&state));
            thread::spawn(move || {
                requests
                    .incoming_requests()
                    .for_each(|request| answer(request, &shared))
            })
        };
        Ok(Self {
            threads: (0..THREADS).map(serve).collect(),
            server,
            state,
        })
    }

    /// One with the mutable stream `live`, the immutable `archive`, and containers of data quality that take any properties.
    ///
    /// # Errors
    /// If there is no free port.
    pub fn start() -> std::io::Result<Self> {
        Self::empty().inspect(|own| {
            let state = &mut *own.state();
            state.streams.create("live", "BasicLiveData");
            state.streams.create("archive", "ImmutableTestStream");
            for name in ["RuleEngineResult", "DataQualityValidationRecord"] {
                state.schema.put(
                    "containers",
                    json!({ "space": "dataQuality", "externalId": name, "usedFor": "record" }),
                );
            }
        })
    }

    /// The project's URL.
    pub fn url(&self) -> String {
        format!(
            "http://{}{}",
            self.server.server_addr(),
            PROJECT.trim_end_matches('/')
        )
    }

    /// Where it gives tokens.
    pub fn token_url(&self) -> String {
        format!("http://{}/token", self.server.server_addr())
    }

    /// Its state. It answers nothing meanwhile.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.threads.iter().for_each(|_| self.server.unblock());
        self.threads.drain(..).for_each(|own| drop(own.join()));
    }
}

impl State {
    fn give_token(&mut self, form: &[u8]) -> Reply {
        let form: HashMap<String, String> = serde_urlencoded::from_bytes(form).unwrap_or_default();
        let field = |name| form.get(name).map_or("", String::as_str);
        if ["grant_type", "client_id", "client_secret"].map(field)
            != ["client_credentials", "plimsoll", SECRET]
            || !field("scope").ends_with("/.default")
        {
            return Err((
                401,
                format!("Invalid client secret: {}", field("client_secret")),
            ));
        }
        (self.tokens, self.has_expired) = (self.tokens + 1, false);
        ok(
            &json!({ "access_token": format!("token-{}", self.tokens), "expires_in": 3600, "token_type": "Bearer" }),
        )
    }

    /// `body` is null for a GET.
    fn route(&mut self, path: &str, query: &str, version: &str, body: &Value) -> Reply {
        match Vec::from_iter(path.split('/'))[..] {
            ["streams", ref rest @ ..] => self.streams.call(rest, body, &self.schema),
            ["models", "instances", ref rest @ ..] => self.instances.call(rest, body, &self.schema),
            ["models", kind, ref rest @ ..] => self.schema.call(kind, rest, body),
            ["dataproducts" | "rulesets", ..] if !version.ends_with("alpha") => {
                Err((404, "No such route in this version".into()))
            }
            ref all @ ["dataproducts" | "rulesets", ..] => self.products.call(all, query),
            ["timeseries", "byids"] => ok(&json!({ "items": [] })),
            _ => Err((404, "No such route".into())),
        }
    }
}

fn answer(mut request: Request, state: &Mutex<State>) {
    let header = |name| {
        request
            .headers()
            .iter()
            .find(|own| own.field.equiv(name))
            .map(|own| own.value.to_string())
            .unwrap_or_default()
    };
    let ([given, version, encoding], url, mut bytes) = (
        ["authorization", "cdf-version", "content-encoding"].map(header),
        request.url().to_owned(),
        Vec::new(),
    );
    let read = if encoding == "gzip" {
        flate2::read::GzDecoder::new(request.as_reader()).read_to_end(&mut bytes)
    } else {
        request.as_reader().read_to_end(&mut bytes)
    };
    let (mut body, (path, query)) = (
        read.ok()
            .and_then(|_| serde_json::from_slice::<Value>(&bytes).ok())
            .unwrap_or_default(),
        url.split_once('?').unwrap_or((&url, "")),
    );
    let mut guard = state.lock().unwrap_or_else(PoisonError::into_inner);
    let state = &mut *guard;
    if let Some(mut hook) = state.hook.take() {
        hook(state, path, &body);
        state.hook.get_or_insert(hook);
    }
    let (fault, mut partial) = (state.faults.pop_front().unwrap_or(Fault::None), None);
    if let (Fault::Partial, Some(items)) = (
        fault,
        body.get_mut("items")
            .and_then(Value::as_array_mut)
            .filter(|_| path.contains("/records")),
    ) {
        let half = items.len().div_ceil(2);
        let each = items.iter().enumerate().map(|(n, item)| json!({ "space": item["space"], "externalId": item["externalId"], "code": if n < half { 202 } else { 500 } }));
        partial = Some(Vec::from_iter(each));
        items.truncate(half);
    }
    state.has_expired |= matches!(fault, Fault::Expired);
    let is_known = given.strip_prefix("Bearer ").is_some_and(|own| {
        own == TOKEN || !state.has_expired && own == format!("token-{}", state.tokens)
    });
    let outcome = match (fault, path.strip_prefix(PROJECT)) {
        (Fault::Status(status), _) if is_known || path == "/token" => {
            Err((status, "injected".into()))
        }
        _ if path == "/token" => state.give_token(&bytes),
        _ if !is_known => Err((401, format!("Unauthorized: {given}"))),
        _ if path.contains("/records") && bytes.len() > 10_000_000 => {
            Err((400, "The request is larger than 10 MB".into()))
        }
        (_, Some(path)) => state.route(path, query, &version, &body),
        (_, None) => Err((404, "No such route".into())),
    };
    drop(guard);
    let outcome = outcome.and_then(|reply| match fault {
        Fault::After(status) => Err((status, "injected".into())),
        _ if partial.is_some() => Err((500, "Some records were not stored".into())),
        _ => Ok(reply),
    });
    let (status, reply) = outcome.unwrap_or_else(|(code, message)| {
        (
            code,
            json!({ "error": { "code": code, "message": message, "partial": partial } })
                .to_string(),
        )
    });
    let mut reply = reply.into_bytes();
    reply.truncate(if let Fault::CutOff = fault {
        reply.len() / 2
    } else {
        reply.len()
    });
    let mut response = Response::from_data(reply)
        .with_status_code(status)
        .with_chunked_threshold(usize::MAX);
    for (name, value) in [
        ("retry-after", "0"),
        ("content-type", "application/json"),
        ("x-request-id", "1"),
    ] {
        Header::from_bytes(name, value)
            .into_iter()
            .for_each(|header| response.add_header(header));
    }
    // The client may have been killed.
    let _ = request.respond(response);
}
