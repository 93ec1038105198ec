//! The socket, and its connections.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::access::Door;
use crate::{Account, api};
use plimsoll_operations::tokens;

/// Further ones wait. It is well under the usual limit on a process's files, which jobs need too.
const MAX_CONNECTIONS: usize = 500;
/// How long a connection may take over a request's head, or stay idle.
const HEAD_TIME: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;

/// The API and the console, on a socket.
pub struct Api {
    socket: std::net::TcpListener,
    address: SocketAddr,
    door: Door,
}

impl Api {
    /// Takes the address.
    ///
    /// # Errors
    /// If it cannot, if two accounts have one name, or if the address is not loopback and no account has a token.
    pub fn bind(accounts: Vec<Arc<Account>>, address: SocketAddr) -> io::Result<Self> {
        let mut has_tokens = false;
        let mut is_locked = false;
        for (place, account) in accounts.iter().enumerate() {
            if accounts[..place].iter().any(|own| own.name == account.name) {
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
                "anyone could reach {address}, and there is no token; make one with `plimsoll token create NAME`"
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
            door: Door::new(accounts, is_locked),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until it is dropped. It returns only if it cannot start.
    pub async fn run(self) -> io::Error {
        let (socket, router, mut connections) = (
            TcpListener::from_std(self.socket),
            api::router(self.door),
            JoinSet::new(),
        );
        let socket = match socket {
            Ok(socket) => socket,
            Err(error) => return error,
        };
        let router = axum::Router::new().fallback_service(router);
        loop {
            while connections.try_join_next().is_some()
                || connections.len() >= MAX_CONNECTIONS && connections.join_next().await.is_some()
            {
            }
            match socket.accept().await {
                Ok((stream, peer)) => {
                    // Without it an answer is only slower.
                    let _ = stream.set_nodelay(true);
                    let (mut http, service) = (
                        http1::Builder::new(),
                        TowerToHyperService::new(router.clone().layer(Extension(peer))),
                    );
                    http.timer(TokioTimer::new())
                        .header_read_timeout(HEAD_TIME)
                        .max_header_size(MAX_HEAD_BYTES);
                    connections.spawn(http.serve_connection(TokioIo::new(stream), service));
                }
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}
