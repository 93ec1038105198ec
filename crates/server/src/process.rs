//! A whole process that serves projects, with their API and their notifications.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use plimsoll_contract::Clock;
use plimsoll_runtime::Registry;
use plimsoll_runtime::service::{self, Role, ServeError};

use crate::{Account, Api, notify};

/// Where a server listens unless it is told otherwise.
pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7566);

/// Where a process takes HTTP requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listen {
    /// Nowhere.
    Never,
    /// At [`DEFAULT_ADDRESS`], or at a free port there if that is taken.
    Loopback,
    /// Exactly here.
    At(SocketAddr),
}

/// As [`service::serve`], with the API and the console. Whoever orchestrates also notifies.
///
/// # Errors
/// As that, or as [`Api::bind`].
pub fn serve(
    projects: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    role: Role,
    listen: Listen,
) -> Result<(), ServeError> {
    service::serve_beside(projects, registry, clock, role, async |served| {
        let accounts = Vec::from_iter(
            served
                .into_iter()
                .map(|(project, store)| Arc::new(Account::new(project, store, Arc::clone(clock)))),
        );
        let bind = |address| Api::bind(accounts.clone(), address);
        let api = match listen {
            Listen::Never => None,
            Listen::At(address) => Some(bind(address)?),
            Listen::Loopback => Some(match bind(DEFAULT_ADDRESS) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    bind(SocketAddr::new(DEFAULT_ADDRESS.ip(), 0))?
                }
                bound => bound?,
            }),
        };
        for account in accounts.into_iter().filter(|_| role != Role::Worker) {
            tokio::spawn(notify(account));
        }
        Ok(async {
            let Some(api) = api else {
                return std::future::pending().await;
            };
            tracing::info!("the console is at http://{}", api.address());
            api.run().await
        })
    })
}
