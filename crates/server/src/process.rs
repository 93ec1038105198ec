//! A whole server process: the runtime's orchestrator and worker, with the API and notifications.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use plimsoll_contract::Clock;
use plimsoll_handler::Registry;
use plimsoll_runtime::service::{self, Role, ServeError};
use tokio::task::spawn_blocking;

use crate::{Account, Api, notify};

/// The address at which a server listens unless it is given another.
pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7566);

/// Keeps projects running as [`service::serve`] does, and also serves the API and the console.
///
/// A process that orchestrates also sends the notifications.
///
/// # Errors
/// Fails in the same cases as [`service::serve`] and [`Api::bind`].
pub fn serve(
    projects: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    role: Role,
    listen: Listen,
) -> Result<(), ServeError> {
    service::serve_with(projects, registry, clock, role, async |served| {
        let mut accounts = Vec::new();
        for (project, store) in served {
            accounts.push(Arc::new(Account::new(project, store, Arc::clone(clock))));
        }

        // Binding asks the stores whether they have tokens.
        let bound_accounts = accounts.clone();
        let api = spawn_blocking(move || bind(&bound_accounts, listen)).await??;
        if role != Role::Worker {
            for account in accounts {
                tokio::spawn(notify(account));
            }
        }
        Ok(run_api(api))
    })
}

/// Where a process accepts HTTP requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listen {
    /// The process serves no HTTP.
    Never,
    /// At [`DEFAULT_ADDRESS`], or at a free loopback port if that is taken.
    Loopback,
    /// At exactly this address.
    At(SocketAddr),
}

fn bind(accounts: &[Arc<Account>], listen: Listen) -> io::Result<Option<Api>> {
    let bind_at = |address| Api::bind(accounts.to_vec(), address).map(Some);
    match listen {
        Listen::Never => Ok(None),
        Listen::At(address) => bind_at(address),
        Listen::Loopback => match bind_at(DEFAULT_ADDRESS) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                bind_at(SocketAddr::new(DEFAULT_ADDRESS.ip(), 0))
            }
            result => result,
        },
    }
}

/// Serves the API, and returns only if that cannot start. Without an API it never returns.
async fn run_api(api: Option<Api>) -> io::Error {
    let Some(api) = api else {
        return std::future::pending().await;
    };
    tracing::info!("the console is at http://{}", api.address());
    api.run().await
}
