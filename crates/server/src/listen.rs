//! The listening socket, and the limits on its connections.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use plimsoll_operations::tokens;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::access::Authenticator;
use crate::{Account, api};

/// Further connections wait. This is well under the usual limit on a process's open files, of
/// which jobs need some too.
const MAX_CONNECTIONS: usize = 500;
/// How long a connection may take to send a request's headers, or stay idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// How long to wait after a connection could not be accepted, as when file descriptors run out.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The HTTP API and the web console, bound to a socket.
pub struct Api {
    socket: std::net::TcpListener,
    address: SocketAddr,
    authenticator: Authenticator,
}

impl Api {
    /// Binds `address`, to serve `accounts` there. Requests wait until [`run`](Self::run) is
    /// polled.
    ///
    /// # Errors
    /// Fails if the address cannot be bound, if two accounts have the same name, or if the
    /// address is not loopback and no account has a token.
    pub fn bind(accounts: Vec<Arc<Account>>, address: SocketAddr) -> io::Result<Self> {
        let mut names = HashSet::new();
        let mut has_tokens = false;
        let mut is_locked = false;
        for account in &accounts {
            if !names.insert(&account.name) {
                return Err(io::Error::other(format!(
                    "two projects have the account `{}`; give one its own `account`",
                    account.name
                )));
            }
            has_tokens |= tokens::has_any(&*account.store).map_err(io::Error::other)?;
            is_locked |= tokens::is_locked(&*account.store).map_err(io::Error::other)?;
        }

        if !has_tokens && !address.ip().is_loopback() {
            return Err(io::Error::other(format!(
                "anyone could reach {address}, and there is no token; make one with \
                 `plimsoll token create NAME`"
            )));
        }
        if is_locked && !has_tokens {
            tracing::warn!(
                "every token is revoked, so the API and the console admit nobody; \
                 run `plimsoll token create NAME`, or `plimsoll token open` and restart"
            );
        }

        let socket = std::net::TcpListener::bind(address).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            authenticator: Authenticator::new(accounts, is_locked),
        })
    }

    /// Returns the address that is bound, with the actual port if port 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until the future is dropped. It returns only if it cannot start.
    pub async fn run(self) -> io::Error {
        let socket = match TcpListener::from_std(self.socket) {
            Ok(socket) => socket,
            Err(error) => return error,
        };
        // Each connection adds a layer to the router. Behind this wrapper, that is one layer and
        // not one for every route.
        let router = Router::new().fallback_service(api::router(self.authenticator));

        let mut connections = JoinSet::new();
        loop {
            // Forget the connections that have ended, and wait for a free slot.
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }

            match socket.accept().await {
                Ok((stream, peer)) => {
                    connections.spawn(serve_connection(stream, peer, router.clone()));
                }
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, peer: SocketAddr, router: Router) {
    // If this fails, answers are only slower.
    let _ = stream.set_nodelay(true);
    let service = TowerToHyperService::new(router.layer(Extension(peer)));

    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_header_size(MAX_HEADER_BYTES);
    // An error means that the client has gone, timed out or sent nonsense, which is routine.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}
