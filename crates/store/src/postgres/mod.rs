//! PostgreSQL, which any number of machines may share.
//!
//! Every commit waits for the disk as the server's settings say: a process outlives the server's crash, and must not
//! go on from what that has lost.

mod entities;
mod format;
mod session;
mod statements;
mod tls;
mod url;

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use plimsoll_contract::Lease;
use session::Session;
pub use url::{PostgresUrl, PostgresUrlError};

use crate::db::{Access, Backend, Cell, Db, Fault, Result, Work, values};

/// One store of one process has no more transactions at a time.
const MAX_SESSIONS: usize = 8;
/// Those beyond are closed when they are done.
const IDLE_SESSIONS: usize = 4;

pub(crate) struct Postgres {
    url: PostgresUrl,
    /// Those that are idle, and how many are in use.
    pool: Mutex<(Vec<Session>, usize)>,
    freed: Condvar,
    /// Only one session waits for the account's lock. Were the process frozen, each would hold it in turn.
    turn: Mutex<()>,
    /// The connection whose lock shows that this process is alive, and the lock's key.
    presence: Mutex<Option<(Session, i64)>>,
}

/// A place in the pool.
struct Place<'a>(&'a Postgres);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        lock(&self.0.pool).1 -= 1;
        self.0.freed.notify_one();
    }
}

impl Postgres {
    pub(crate) fn open(url: &PostgresUrl) -> Result<Self> {
        let session = Session::connect_unshared(url)?;
        format::migrate(&session, url)?;
        Ok(Self {
            url: url.clone(),
            pool: Mutex::new((vec![session], 0)),
            freed: Condvar::new(),
            turn: Mutex::default(),
            presence: Mutex::default(),
        })
    }

    pub(crate) fn label(url: &PostgresUrl) -> String {
        format!("`{}` in PostgreSQL", url.schema())
    }

    fn session(&self) -> Result<(Session, Place<'_>)> {
        let mut pool = self
            .freed
            .wait_while(lock(&self.pool), |(_, busy)| *busy >= MAX_SESSIONS)
            .unwrap_or_else(PoisonError::into_inner);
        pool.1 += 1;
        let idle = std::iter::from_fn(|| pool.0.pop()).find(Session::is_open);
        let place = (drop(pool), Place(self)).1;
        Ok((idle.map_or_else(|| Session::connect(&self.url), Ok)?, place))
    }
}

impl Backend for Postgres {
    fn transact(&self, access: Access<'_>, _: bool, work: Work<'_>) -> Result<()> {
        let _turn = matches!(access, Access::Account(_)).then(|| lock(&self.turn));
        let (session, _place) = self.session()?;
        session.begin(access)?;
        let outcome = work(&session).and_then(|()| session.end("COMMIT"));
        if outcome.is_ok() || session.end("ROLLBACK").is_ok() {
            let idle = &mut lock(&self.pool).0;
            idle.extend((idle.len() < IDLE_SESSIONS).then_some(session));
        }
        outcome
    }

    fn has_one_writer(&self) -> bool {
        false
    }

    fn hold(&self, db: &dyn Db, _: Lease) -> Result<Option<i64>> {
        let mut presence = lock(&self.presence);
        if let Some((_, key)) = &*presence
            && matches!(
                db.query("SELECT is_gone(?)", values![*key])?
                    .first()
                    .and_then(|row| row.first()),
                Some(Cell::Int(0))
            )
        {
            return Ok(Some(*key));
        }
        let (session, key) = (
            Session::connect(&self.url)?,
            getrandom::u64()
                .map_err(|error| Fault::Other(error.to_string()))?
                .cast_signed(),
        );
        session.show_presence(key)?;
        Ok(Some(presence.insert((session, key)).1))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
