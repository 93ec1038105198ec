//! One connection. A statement whose result nobody waits for is sent with the next that has one, which saves
//! a round trip.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_executor::block_on;
use tokio::runtime::{Builder, Handle};
use tokio::task::coop::unconstrained;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row, SimpleQueryMessage, Statement};

use super::PostgresUrl;
use super::statements::translate;
use crate::StoreError;
use crate::db::{Access, Db, Fault, Result, values};

/// Every statement is written for one index, and statistics are never fresh just after a load. So the planner
/// gets no choice. A process that is frozen within a transaction, or whose machine is lost, soon lets go of
/// its locks.
///
/// They are made in each transaction and end with it, since a pooler may give the connection to another
/// program next.
const SETTINGS: &str = "SELECT set_config('search_path', ?, true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
    set_config('enable_material', 'off', true), set_config('enable_memoize', 'off', true),
    set_config('join_collapse_limit', '1', true), set_config('jit', 'off', true),
    set_config('max_parallel_workers_per_gather', '0', true),
    set_config('plan_cache_mode', 'force_generic_plan', true), set_config('statement_timeout', '0', true),
    set_config('idle_in_transaction_session_timeout', '10s', true),
    set_config('tcp_keepalives_idle', '5', true), set_config('tcp_keepalives_interval', '2', true),
    set_config('tcp_keepalives_count', '3', true), set_config('tcp_user_timeout', '11000', true)";
/// The session that shows a process to be alive is idle for good, and must end soon after its machine is
/// lost.
const PRESENCE_SETTINGS: &str = "SET idle_session_timeout = 0; SET tcp_user_timeout = 11000;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3";
/// How often two connections are asked which server process they have.
const POOLER_PROBES: usize = 4;
/// A server whose machine is lost is given up after so long.
const SILENCE: Duration = Duration::from_secs(30);
/// So many statements wait at most.
const PIPELINE: usize = 256;

type Request<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

pub(super) struct Session {
    client: Arc<Client>,
    pub(super) schema: String,
    pub(super) is_reading: Cell<bool>,
    /// The caller's thread drives it, until it ends.
    connection: RefCell<Option<Request<'static, ()>>>,
    prepared: RefCell<HashMap<String, Statement>>,
    waiting: RefCell<Vec<Request<'static, u64>>>,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let cause = || {
            std::iter::successors(Some(&error as &dyn std::error::Error), |own| own.source())
                .last()
                .unwrap_or(&error)
                .to_string()
        };
        match error.as_db_error() {
            Some(said) if *said.code() == SqlState::PROGRAM_LIMIT_EXCEEDED => StoreError::TooLarge(
                format!(
                    "a key is too long for a store in PostgreSQL, which takes 2,600 bytes: {}",
                    said.message()
                )
                .into(),
            )
            .into(),
            said => Self::Other(said.map_or_else(cause, |said| said.message().into())),
        }
    }
}

/// It only watches sockets and timers, so a store may be called from any thread, in a runtime or not.
fn reactor() -> Result<&'static Handle> {
    static REACTOR: OnceLock<Handle> = OnceLock::new();
    if let Some(handle) = REACTOR.get() {
        return Ok(handle);
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("postgres".into())
        .spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(REACTOR.get_or_init(|| handle))
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Session {
    pub(super) fn connect(url: &PostgresUrl) -> Result<Self> {
        let (mut config, tls) = url
            .parts()
            .map_err(|error| Fault::Other(error.to_string()))?;
        // The driver's own limit is for each host, and ends before the handshake.
        let patience = config.get_connect_timeout().copied().unwrap_or(SILENCE)
            * config.get_hosts().len().max(1) as u32;
        config.tcp_user_timeout(SILENCE);
        let connecting = reactor()?
            .spawn(async move { tokio::time::timeout(patience, config.connect(tls)).await });
        let connected =
            block_on(unconstrained(connecting)).map_err(|error| Fault::Other(error.to_string()))?;
        let (client, connection) = connected.map_err(|_| {
            Fault::Other(format!(
                "the server did not answer in {} seconds",
                patience.as_secs()
            ))
        })??;
        let (prepared, waiting, is_reading) = Default::default();
        Ok(Self {
            client: Arc::new(client),
            schema: url.schema().into(),
            connection: RefCell::new(Some(Box::pin(connection))),
            prepared,
            waiting,
            is_reading,
        })
    }

    /// Connects, unless the server's session would be shared with other clients, as a pooler in transaction
    /// mode does.
    ///
    /// A store keeps prepared statements and a lock in its sessions, which must not reach anyone else.
    pub(super) fn connect_unshared(url: &PostgresUrl) -> Result<Self> {
        let session = Self::connect(url)?;
        let witness = Self::connect(url)?;
        let mut processes = HashSet::new();
        let mut witnessed = HashSet::new();
        for _ in 0..POOLER_PROBES {
            processes.insert(session.server_process()?);
            witnessed.insert(witness.server_process()?);
        }
        if processes.len() > 1 || witnessed.len() > 1 || processes == witnessed {
            return Err(Fault::Other(
                "its connections are shared with other clients, as by a pooler in transaction mode; \
                 connect directly, or through a pooler in session mode"
                    .into(),
            ));
        }
        Ok(session)
    }

    /// The id of the server's process. Asking leaves nothing in the session.
    fn server_process(&self) -> Result<Option<String>> {
        let messages = self.wait(Box::pin(
            self.client.simple_query("SELECT pg_backend_pid()"),
        ))?;
        Ok(messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        }))
    }

    /// Takes the lock that shows this process to be alive, until the connection closes.
    pub(super) fn show_presence(&self, key: i64) -> Result<()> {
        self.script(&format!(
            "{PRESENCE_SETTINGS}; SELECT pg_advisory_lock('{key}'::bigint)"
        ))
    }

    /// Whether the server has not closed it meanwhile.
    pub(super) fn is_open(&self) -> bool {
        self.connection.borrow_mut().as_mut().is_some_and(|own| {
            own.as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        })
    }

    /// Sends all that waits, and then the request. The first error is the cause of any others.
    fn wait<T>(&self, mut request: Request<'_, T>) -> Result<T> {
        let (mut earlier, mut connection, mut failure) =
            (self.waiting.take(), self.connection.borrow_mut(), None);
        let outcome = block_on(unconstrained(poll_fn(|context| {
            earlier.retain_mut(|own| {
                own.as_mut()
                    .poll(context)
                    .map(|ended| failure = failure.take().or(ended.err()))
                    .is_pending()
            });
            let answer = request.as_mut().poll(context);
            if answer.is_pending()
                && let Some(Poll::Ready(ended)) =
                    connection.as_mut().map(|own| own.as_mut().poll(context))
            {
                // Dropping it fails every request.
                (*connection, failure) = (None, failure.take().or(ended.err()));
            }
            answer
        })));
        // Answers come in order, so these have theirs.
        let failure = failure.or_else(|| {
            earlier
                .into_iter()
                .find_map(|own| block_on(unconstrained(own)).err())
        });
        Ok(failure.map_or(outcome, Err)?)
    }

    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.wait(Box::pin(self.client.batch_execute(sql)))
    }

    fn statement(&self, sql: &str, types: impl FnOnce() -> Vec<Type>) -> Result<Statement> {
        if let Some(known) = self.prepared.borrow().get(sql) {
            return Ok(known.clone());
        }
        let statement = self.wait(Box::pin(
            self.client.prepare_typed(&translate(sql), &types()),
        ))?;
        self.prepared
            .borrow_mut()
            .insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Its parameters get their types from the statement, unless they are given.
    pub(super) fn rows(
        &self,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
        types: impl FnOnce() -> Vec<Type>,
    ) -> Result<Vec<Row>> {
        self.wait(Box::pin(
            self.client.query(&self.statement(sql, types)?, values),
        ))
    }

    pub(super) fn defer(
        &self,
        sql: &str,
        values: Vec<impl ToSql + Send + Sync + 'static>,
        types: Vec<Type>,
    ) -> Result<()> {
        let (client, statement) = (Arc::clone(&self.client), self.statement(sql, || types)?);
        let request: Request<'static, _> =
            Box::pin(async move { client.execute_raw(&statement, values).await });
        if self.waiting.borrow().len() >= PIPELINE {
            return self.wait(request).map(drop);
        }
        self.waiting.borrow_mut().push(request);
        Ok(())
    }

    /// Any change shares the lock of the whole store, which a restore or a migration takes alone.
    pub(super) fn begin(&self, access: Access<'_>) -> Result<()> {
        const PATIENT: &str = "set_config('idle_in_transaction_session_timeout', '0', true)";
        const SHARED: &str = "SELECT pg_advisory_xact_lock_shared(hashtext(?1), 0)";
        self.is_reading.set(access == Access::Read);
        let begin = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            _ => "BEGIN ISOLATION LEVEL READ COMMITTED",
        };
        self.execute(begin, values![])?;
        self.execute(SETTINGS, values![quoted(&self.schema)])?;
        match access {
            Access::Read => Ok(()),
            Access::Rows => self.execute(SHARED, values![&self.schema]),
            Access::Account(name) => self.execute(
                &format!("{SHARED}, pg_advisory_xact_lock(hashtext(?1), hashtext(?2) | 2)"),
                values![&self.schema, name],
            ),
            Access::Everything => self.execute(
                &format!("SELECT pg_advisory_xact_lock(hashtext(?1), 0), {PATIENT}"),
                values![&self.schema],
            ),
        }
    }

    pub(super) fn end(&self, how: &str) -> Result<()> {
        // After an error the server takes a commit for a rollback, and the error is among those that wait.
        self.script(how)
    }
}
