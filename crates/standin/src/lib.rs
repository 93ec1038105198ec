//! An HTTP server on loopback that keeps streams of records, and is strict about the protocol's documented limits.

mod filters;
mod streams;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};
pub use streams::Streams;
use tiny_http::{Header, Request, Response, Server};

/// The only token that it accepts.
pub const TOKEN: &str = "a-secret-token";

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
    /// Only the first half of a write is stored.
    Partial,
}

/// What a test can see and change.
#[derive(Default)]
pub struct State {
    /// The streams.
    pub streams: Streams,
    /// For the next requests.
    pub faults: VecDeque<Fault>,
}

/// It serves until it is dropped.
pub struct StandIn {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

/// A status, and a message.
type Refusal = (u16, String);

impl StandIn {
    /// Starts one on a free port.
    ///
    /// # Errors
    /// If there is none.
    pub fn start() -> std::io::Result<Self> {
        let (server, state) = (
            Arc::new(Server::http("127.0.0.1:0").map_err(std::io::Error::other)?),
            Arc::<Mutex<State>>::default(),
        );
        let (requests, shared) = (Arc::clone(&server), Arc::clone(&state));
        let thread =
            thread::spawn(move || requests.incoming_requests().for_each(|request| answer(request, &shared)));
        Ok(Self { server, state, thread: Some(thread) })
    }

    /// What comes before `/streams`.
    pub fn url(&self) -> String {
        format!("http://{}/api/v1/projects/test", self.server.server_addr())
    }

    /// Its state. It answers nothing meanwhile.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.server.unblock();
        self.thread.take().map(JoinHandle::join);
    }
}

fn answer(mut request: Request, state: &Mutex<State>) {
    let mut body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let state = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
    let (fault, mut partial) = (state.faults.pop_front().unwrap_or(Fault::None), None);
    if let (Fault::Partial, Some(items)) = (fault, body.get_mut("items").and_then(Value::as_array_mut)) {
        let half = items.len().div_ceil(2);
        let each = items.iter().enumerate().map(|(n, item)| json!({ "space": item["space"], "externalId": item["externalId"], "code": if n < half { 202 } else { 500 } }));
        partial = Some(Vec::from_iter(each));
        items.truncate(half);
    }
    let given = request
        .headers()
        .iter()
        .find(|header| header.field.equiv("authorization"))
        .map_or("", |header| header.value.as_str());
    let outcome = match (fault, request.url().strip_prefix("/api/v1/projects/test/streams/")) {
        _ if given.strip_prefix("Bearer ") != Some(TOKEN) => Err((401, format!("Unauthorized: {given}"))),
        (Fault::Status(status), _) => Err((status, "injected".into())),
        (_, Some(path)) => state.streams.call(path, &body),
        (_, None) => Err((404, "No such route".into())),
    };
    let outcome = outcome.and_then(|reply| match fault {
        Fault::After(status) => Err((status, "injected".into())),
        _ if partial.is_some() => Err((500, "Some records were not stored".into())),
        _ => Ok(reply),
    });
    let (status, reply) = outcome.map_or_else(
        |(code, message)| {
            (code, json!({ "error": { "code": code, "message": message, "partial": partial } }))
        },
        |reply| (200, reply),
    );
    let mut text = reply.to_string().into_bytes();
    text.truncate(if let Fault::CutOff = fault { text.len() / 2 } else { text.len() });
    let mut response = Response::from_data(text).with_status_code(status);
    Header::from_bytes("retry-after", "0").into_iter().for_each(|header| response.add_header(header));
    // The client may have been killed.
    let _ = request.respond(response);
}
