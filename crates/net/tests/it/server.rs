//! Local servers for the tests: one that speaks HTTP properly, and one that sends given bytes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Cursor, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use plimsoll_net::{Client, ClientOptions, Url};

pub(crate) type Answer = tiny_http::Response<Cursor<Vec<u8>>>;

/// A request as the server got it.
#[derive(Clone)]
pub(crate) struct Received {
    pub(crate) method: String,
    /// The path and the query.
    pub(crate) target: String,
    /// The headers, by their names in lower case.
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: String,
}

/// An HTTP server that keeps the requests that it gets.
pub(crate) struct Server {
    pub(crate) url: Url,
    inner: Arc<tiny_http::Server>,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    /// Starts a server. `respond` gets the number of each request, from 0, and the request.
    pub(crate) fn start(respond: impl Fn(usize, &Received) -> Answer + Send + 'static) -> Self {
        let inner = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let server = Self {
            url: format!("http://{}/", inner.server_addr()).parse().unwrap(),
            inner: Arc::clone(&inner),
            received: Arc::clone(&received),
        };
        thread::spawn(move || {
            for (number, mut request) in inner.incoming_requests().enumerate() {
                let copy = read_request(&mut request);
                received.lock().unwrap().push(copy.clone());
                // A client may hang up before the end of a body that it does not want.
                let _ = request.respond(respond(number, &copy));
            }
        });
        server
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(&[&self.url], &ClientOptions::default()).unwrap()
    }

    pub(crate) fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.inner.unblock();
    }
}

fn read_request(request: &mut tiny_http::Request) -> Received {
    let mut headers = BTreeMap::new();
    for header in request.headers() {
        let name = header.field.to_string().to_lowercase();
        headers.insert(name, header.value.to_string());
    }
    let mut body = String::new();
    request.as_reader().read_to_string(&mut body).unwrap();
    Received {
        method: request.method().to_string(),
        target: request.url().into(),
        headers,
        body,
    }
}

pub(crate) fn answer(status: u16, body: &str) -> Answer {
    tiny_http::Response::from_string(body).with_status_code(status)
}

pub(crate) fn answer_with_header(status: u16, header: &str) -> Answer {
    answer(status, "").with_header(header.parse::<tiny_http::Header>().unwrap())
}

/// What a raw server does once it has sent its bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    HangUp,
    StaySilent,
}

/// Starts a server that answers one GET with exactly these bytes, and returns its URL.
pub(crate) fn raw_server(bytes: &'static str, then: Then) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        for line in BufReader::new(&stream).lines() {
            if line.unwrap().is_empty() {
                break;
            }
        }
        stream.write_all(bytes.as_bytes()).unwrap();
        if then == Then::StaySilent {
            // This returns, with or without an error, when the client gives up.
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    format!("http://{address}/").parse().unwrap()
}
