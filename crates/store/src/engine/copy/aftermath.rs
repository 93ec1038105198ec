//! What a restore cannot take back in time, because it is true of the world outside the store.

use plimsoll_contract::{Cause, Control, DependencyKey, JobId};

use crate::db::{Result, Value, values};
use crate::engine::Transaction;

/// The documents on these shelves are the replaced store's alone. So a token that was revoked stays revoked,
/// and a notification is neither sent twice nor given the number of another.
const KEPT_SHELVES: [&str; 4] = ["tokens", "incidents", "notices", "outbox"];
/// Those on these are both stores': an account is locked, and a replication slot may exist, if either says
/// so.
const MERGED_SHELVES: [&str; 2] = ["access", "resources"];

/// Nodes that send changes. The cursor of each says which order to resend it has obeyed. One that has yet to
/// succeed has only the keys that it noted before sending them.
const SENDERS: &str = r#"SELECT id, account, name, version, last_success FROM nodes
    WHERE cursor LIKE '%"resent":%'
    OR cursor IS NULL AND EXISTS (SELECT 1 FROM reads WHERE node = nodes.id)"#;

/// The keys of a sender's dataset, which is a copy of what it has sent, and those that a failed job may have
/// sent.
const SENT_KEYS: &str =
    "SELECT key FROM entities WHERE node = ?1 AND version <= ?2 AND row IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM entities AS later
        WHERE node = ?1 AND key = entities.key AND version > entities.version AND version <= ?2)
    UNION SELECT reader FROM reads WHERE node = ?1";

/// What is carried from a store that is being replaced into the copy that replaces it.
pub(super) struct Aftermath {
    /// The accounts that the replaced store knew.
    accounts: Vec<String>,
    documents: Vec<Document>,
    senders: Vec<Sender>,
}

struct Document {
    account: String,
    shelf: &'static str,
    key: String,
    value: String,
    expires: Option<i64>,
}

struct Sender {
    account: String,
    name: String,
    keys: Vec<String>,
    /// Whether it last ran because an input had changed, and so may run without being asked.
    follows_upstream: bool,
}

impl Aftermath {
    pub(super) fn read(store: &Transaction<'_>) -> Result<Self> {
        let accounts = store.all(
            "SELECT account FROM nodes UNION SELECT account FROM documents",
            values![],
        )?;
        let mut documents = Vec::new();
        for shelf in KEPT_SHELVES.into_iter().chain(MERGED_SHELVES) {
            let sql = "SELECT account, key, value, expires FROM documents WHERE shelf = ?";
            for (account, key, value, expires) in store.all(sql, values![shelf])? {
                documents.push(Document {
                    account,
                    shelf,
                    key,
                    value,
                    expires,
                });
            }
        }
        let mut senders = Vec::new();
        for row in store.all::<(i64, String, String, i64, Option<i64>)>(SENDERS, values![])? {
            let (node, account, name, version, last_success) = row;
            let keys = store.all(SENT_KEYS, values![node, version])?;
            let follows_upstream = last_success.is_some_and(|job| {
                let job = Transaction {
                    account: &account,
                    ..*store
                }
                .job(JobId(job));
                // A damaged job must not stand in the way of the restore that mends it.
                job.is_ok_and(|stored| stored.job.spec.cause == Cause::Upstream)
            });
            senders.push(Sender {
                account,
                name,
                keys,
                follows_upstream,
            });
        }
        Ok(Self {
            accounts,
            documents,
            senders,
        })
    }

    pub(super) fn write(self, store: &Transaction<'_>) -> Result<()> {
        for account in &self.accounts {
            for shelf in KEPT_SHELVES {
                let sql = "DELETE FROM documents WHERE account = ? AND shelf = ?";
                store.execute(sql, values![account, shelf])?;
            }
        }
        for Document {
            account,
            shelf,
            key,
            value,
            expires,
        } in self.documents
        {
            store.execute(
                "INSERT INTO documents VALUES (?, ?, ?, ?, ?) ON CONFLICT (account, shelf, key)
                 DO UPDATE SET value = excluded.value, expires = excluded.expires",
                values![account, shelf, Value::key(&key), value, expires],
            )?;
        }
        self.senders
            .iter()
            .try_for_each(|sender| sender.write(store))
    }
}

impl Sender {
    /// Has the node's next job send each of the keys again, as a row or as a deletion.
    fn write(&self, store: &Transaction<'_>) -> Result<()> {
        let account = Transaction {
            account: &self.account,
            ..*store
        };
        let node = account.node_named(&self.name)?.id;
        let fact = DependencyKey::sent_before_restore();
        // The keys that the backup had noted are in doubt too, under a fact that the order to resend
        // outdates.
        let noted = account.all::<String>(
            "SELECT DISTINCT reader FROM reads WHERE node = ?",
            values![node],
        )?;
        for keys in self
            .keys
            .chunks(super::BATCH_ROWS)
            .chain(noted.chunks(super::BATCH_ROWS))
        {
            let mut rows = keys
                .iter()
                .map(|key| values![node, fact.0, Value::key(key), 0_i64]);
            account.db.insert(
                "reads (node, fact, reader, job)",
                "ON CONFLICT DO NOTHING",
                &mut rows,
            )?;
        }
        let now = account.store.clock.now();
        account.amend_agenda(node, |agenda| {
            agenda.obey(&Control::Resend, false, now);
            if self.follows_upstream {
                agenda.obey(&Control::Request, false, now);
            }
        })
    }
}
