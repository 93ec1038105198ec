//! An HTTP server on loopback that does whatever a test says, also below the protocol.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) query: BTreeMap<String, String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: String,
}

/// The bytes of a response. Any start of them is one that was cut off.
pub(crate) fn response(status: u16, header: &str, body: impl ToString) -> String {
    let (body, end) = (
        body.to_string(),
        if header.is_empty() { "" } else { "\r\n" },
    );
    format!(
        "HTTP/1.1 {status} X\r\n{header}{end}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Returns its URL. It serves until the tests end.
pub(crate) fn serve(mut answer: impl FnMut(Request) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = read(&stream);
            stream.write_all(answer(request).as_bytes()).unwrap();
        }
    });
    url
}

fn read(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let head = Vec::from_iter(
        (&mut reader)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty()),
    );
    let target = head[0].split(' ').nth(1).unwrap();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name.into(), value.replace("%3A", ":")))
        .collect();
    let headers = BTreeMap::from_iter(
        head[1..]
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned())),
    );
    let body = std::io::read_to_string(
        reader.take(
            headers
                .get("content-length")
                .map_or(0, |own| own.parse().unwrap()),
        ),
    )
    .unwrap();
    Request {
        path: path.into(),
        query,
        headers,
        body,
    }
}
