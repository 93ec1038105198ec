//! A pool of connections, built on `r2d2`.
//!
//! `r2d2` opens connections on background threads, and tries again until a timeout, after which
//! only the text of the error is left. A store must report at once why its server cannot be
//! reached. So what `r2d2` pools here are [slots](Slot): it limits their number, makes threads wait
//! for one, and weeds out the dead. A thread that gets an empty slot opens the connection itself.

use std::marker::PhantomData;

use r2d2::{ManageConnection, NopErrorHandler, PooledConnection};

/// The most connections that are in use at a time. Further threads wait.
const MAX_CONNECTIONS: u32 = 8;

/// The most connections that are kept open while nobody uses them.
const MAX_IDLE_CONNECTIONS: u32 = 4;

/// A connection that can be pooled.
pub(super) trait Connection: Send + 'static {
    /// Returns `false` if the server is known to have closed the connection. It must not block.
    fn is_open(&self) -> bool;
}

pub(super) struct Pool<C: Connection> {
    slots: r2d2::Pool<SlotManager<C>>,
}

/// A connection that one thread is using.
///
/// Dropping it closes the connection, unless it is [checked in](Pool::check_in). So an error or a
/// panic never leaves an open transaction in the pool.
pub(super) struct Checkout<C: Connection> {
    // The connection is declared first so that it is closed before its slot is freed.
    connection: C,
    slot: PooledConnection<SlotManager<C>>,
}

impl<C: Connection> Checkout<C> {
    pub(super) fn connection(&self) -> &C {
        &self.connection
    }
}

impl<C: Connection> Pool<C> {
    /// Creates a pool that holds one idle connection.
    pub(super) fn with_connection(connection: C) -> Self {
        let slots = r2d2::Pool::builder()
            .max_size(MAX_CONNECTIONS)
            .min_idle(Some(0))
            .idle_timeout(None)
            .max_lifetime(None)
            .error_handler(Box::new(NopErrorHandler))
            .build_unchecked(SlotManager(PhantomData));
        let pool = Self { slots };
        *pool.wait_for_slot() = Slot::Idle(connection);
        pool
    }

    /// Takes an idle connection, or opens one with `connect`. It waits while all are in use.
    pub(super) fn check_out<E>(
        &self,
        connect: impl FnOnce() -> Result<C, E>,
    ) -> Result<Checkout<C>, E> {
        let mut slot = self.wait_for_slot();
        let connection = match std::mem::replace(&mut *slot, Slot::Spent) {
            Slot::Idle(connection) => connection,
            Slot::New | Slot::Spent => connect()?,
        };
        Ok(Checkout { connection, slot })
    }

    /// Keeps a connection for the next thread, or closes it if enough are idle.
    pub(super) fn check_in(&self, mut checkout: Checkout<C>) {
        if self.slots.state().idle_connections < MAX_IDLE_CONNECTIONS {
            *checkout.slot = Slot::Idle(checkout.connection);
        }
    }

    fn wait_for_slot(&self) -> PooledConnection<SlotManager<C>> {
        loop {
            // The only possible error is a timeout. A transaction may rightly take any time, for
            // example while it waits for a restore to end.
            if let Ok(slot) = self.slots.get() {
                return slot;
            }
        }
    }
}

/// The right to have one connection open.
enum Slot<C> {
    /// `r2d2` has just made the slot for a thread that found none.
    New,
    /// The slot holds a connection that is ready for use.
    Idle(C),
    /// The slot's connection has been taken out. If the slot is returned like this, the connection
    /// has been closed or could not be opened.
    Spent,
}

struct SlotManager<C>(PhantomData<fn() -> C>);

#[derive(Debug, thiserror::Error)]
#[error("the connection is closed")]
struct ClosedError;

impl<C: Connection> ManageConnection for SlotManager<C> {
    type Connection = Slot<C>;
    type Error = ClosedError;

    fn connect(&self) -> Result<Slot<C>, ClosedError> {
        Ok(Slot::New)
    }

    fn is_valid(&self, slot: &mut Slot<C>) -> Result<(), ClosedError> {
        match slot {
            Slot::New => Ok(()),
            Slot::Idle(connection) if connection.is_open() => Ok(()),
            Slot::Idle(_) | Slot::Spent => Err(ClosedError),
        }
    }

    /// `r2d2` wakes no waiting thread when it drops a broken slot. So a spent slot is accepted
    /// back, which wakes one, and is dropped by [`is_valid`](Self::is_valid) at the next checkout.
    fn has_broken(&self, _slot: &mut Slot<C>) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
    use std::thread;
    use std::time::{Duration, Instant};

    use super::*;

    /// Counts the connections to a pretended server.
    #[derive(Default)]
    struct Server {
        opened: AtomicU32,
        open: AtomicU32,
        most_open: AtomicU32,
    }

    struct FakeConnection {
        server: Arc<Server>,
        is_open: Arc<AtomicBool>,
    }

    fn connect(server: &Arc<Server>) -> FakeConnection {
        server.opened.fetch_add(1, Ordering::SeqCst);
        let open = server.open.fetch_add(1, Ordering::SeqCst) + 1;
        server.most_open.fetch_max(open, Ordering::SeqCst);
        FakeConnection {
            server: Arc::clone(server),
            is_open: Arc::new(AtomicBool::new(true)),
        }
    }

    impl Connection for FakeConnection {
        fn is_open(&self) -> bool {
            self.is_open.load(Ordering::SeqCst)
        }
    }

    impl Drop for FakeConnection {
        fn drop(&mut self) {
            self.server.open.fetch_sub(1, Ordering::SeqCst);
        }
    }

    fn check_out(pool: &Pool<FakeConnection>, server: &Arc<Server>) -> Checkout<FakeConnection> {
        let Ok(checkout) = pool.check_out(|| Ok::<_, Infallible>(connect(server)));
        checkout
    }

    /// Calls `work` many times, on four times as many threads as there are connections.
    fn contend(work: impl Fn() + Sync) {
        thread::scope(|scope| {
            for _ in 0..4 * MAX_CONNECTIONS {
                scope.spawn(|| (0..20).for_each(|_| work()));
            }
        });
    }

    #[test]
    fn one_thread_needs_one_connection() {
        let server = Arc::default();
        let pool = Pool::with_connection(connect(&server));
        for _ in 0..20 {
            pool.check_in(check_out(&pool, &server));
        }
        assert_eq!(server.opened.load(Ordering::SeqCst), 1);
    }

    #[test]
    fn a_connection_that_is_closed_or_not_checked_in_is_replaced() {
        let server = Arc::default();
        let first = connect(&server);
        let is_first_open = Arc::clone(&first.is_open);
        let pool = Pool::with_connection(first);

        is_first_open.store(false, Ordering::SeqCst);
        drop(check_out(&pool, &server));
        assert_eq!(server.open.load(Ordering::SeqCst), 0);

        assert!(check_out(&pool, &server).connection().is_open());
        assert_eq!(server.opened.load(Ordering::SeqCst), 3);
    }

    #[test]
    fn surplus_connections_are_closed_and_the_others_are_used_again() {
        let server = Arc::default();
        let pool = Pool::with_connection(connect(&server));
        let checkouts: Vec<_> = (0..MAX_CONNECTIONS)
            .map(|_| check_out(&pool, &server))
            .collect();
        for checkout in checkouts {
            pool.check_in(checkout);
        }
        assert_eq!(server.open.load(Ordering::SeqCst), MAX_IDLE_CONNECTIONS);

        for _ in 0..20 {
            pool.check_in(check_out(&pool, &server));
        }
        assert_eq!(server.opened.load(Ordering::SeqCst), MAX_CONNECTIONS);
    }

    #[test]
    fn many_threads_share_a_limited_number_of_connections() {
        let server = Arc::default();
        let pool = Pool::with_connection(connect(&server));
        contend(|| {
            let checkout = check_out(&pool, &server);
            thread::yield_now();
            pool.check_in(checkout);
        });
        assert!(server.most_open.load(Ordering::SeqCst) <= MAX_CONNECTIONS);
    }

    #[test]
    fn every_thread_gets_the_error_of_an_unreachable_server_without_a_timeout() {
        let server = Arc::default();
        let pool = Pool::with_connection(connect(&server));
        drop(check_out(&pool, &server));

        let start = Instant::now();
        contend(|| {
            let result = pool.check_out(|| {
                thread::sleep(Duration::from_micros(100));
                Err("refused")
            });
            assert_eq!(result.err(), Some("refused"));
        });
        assert!(start.elapsed() < pool.slots.connection_timeout());
    }
}
