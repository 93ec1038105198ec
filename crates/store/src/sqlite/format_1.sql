-- Times are in milliseconds since 1970.

CREATE TABLE nodes (
    id           INTEGER PRIMARY KEY,
    account      TEXT NOT NULL,
    name         TEXT NOT NULL,
    revision     INTEGER NOT NULL DEFAULT 0, -- the account's, when anything that a plan rests on last changed here
    version      INTEGER NOT NULL DEFAULT 0, -- rows of a higher version are a running job's, and unseen
    oldest       INTEGER NOT NULL DEFAULT 0, -- lower versions have been pruned, and so has this one's feed
    cursor       TEXT,
    last_job     INTEGER,                    -- while it is active, it holds the node's lock
    last_success INTEGER,
    scan_job     INTEGER,                    -- the last job of a scan, until it takes the lock
    sync         TEXT,
    deployed     TEXT,
    agenda       TEXT,
    UNIQUE (account, name)
) STRICT;
CREATE INDEX nodes_by_revision ON nodes (account, revision);

CREATE TABLE versions (
    node    INTEGER NOT NULL,
    version INTEGER NOT NULL,
    job     INTEGER NOT NULL,
    as_of   INTEGER NOT NULL, -- the time that its entities are as of
    len     INTEGER NOT NULL,
    schema  TEXT NOT NULL,
    PRIMARY KEY (node, version)
) STRICT, WITHOUT ROWID;

-- A key's state at version V is its row of the highest version up to V. Rows are never updated.
CREATE TABLE entities (
    id      INTEGER PRIMARY KEY,
    node    INTEGER NOT NULL,
    version INTEGER NOT NULL,
    key     TEXT NOT NULL,
    row     BLOB,   -- NULL is a tombstone
    part    INTEGER -- its partition
) STRICT;
CREATE UNIQUE INDEX entities_by_key ON entities (node, key, version DESC);
CREATE INDEX entities_by_version ON entities (node, version);

CREATE INDEX entities_by_partition ON entities (part, key) WHERE part IS NOT NULL;

CREATE TABLE partitions (
    id     INTEGER PRIMARY KEY,
    node   INTEGER NOT NULL,
    starts INTEGER NOT NULL,
    ends   INTEGER NOT NULL,
    len    INTEGER NOT NULL DEFAULT 0,
    since  INTEGER, -- when it first had entities
    build  TEXT,    -- set if a job has built it
    UNIQUE (node, starts, ends)
) STRICT;

-- The first change to a dataset, or to a range of its partitions, since `job` of `node` read it.
CREATE TABLE watches (
    node    INTEGER NOT NULL,
    part    INTEGER NOT NULL, -- the partition that the job builds, or 0
    job     INTEGER NOT NULL,
    dataset INTEGER NOT NULL,
    input   TEXT NOT NULL,
    starts  INTEGER,
    ends    INTEGER,
    since   INTEGER,          -- when it changed
    changed INTEGER,          -- the start of the partition that did
    version INTEGER,          -- the dataset's, from then
    PRIMARY KEY (node, part, job, dataset)
) STRICT, WITHOUT ROWID;
CREATE INDEX watches_waiting ON watches (dataset, ends) WHERE since IS NULL;
CREATE INDEX watches_changed ON watches (node) WHERE since IS NOT NULL;

-- A column that is searched by value. Its postings cover the versions below `version`, and that one up to `entity`.
CREATE TABLE indexes (
    id      INTEGER PRIMARY KEY,
    node    INTEGER NOT NULL,
    place   INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 1,
    entity  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (node, place)
) STRICT;

CREATE TABLE postings (
    idx    INTEGER NOT NULL,
    value  INTEGER NOT NULL, -- a hash
    entity INTEGER NOT NULL,
    PRIMARY KEY (idx, value, entity)
) STRICT, WITHOUT ROWID;

CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    node        INTEGER NOT NULL,
    status      TEXT NOT NULL,
    queue       TEXT NOT NULL,
    not_before  INTEGER,                    -- set while it is queued
    lease_until INTEGER,                    -- set while a worker has it
    holder      INTEGER,                    -- unused: a lock file shows that its process is alive
    ended_at    INTEGER,
    changed     INTEGER NOT NULL DEFAULT 0, -- its rows in `entities`
    growth      INTEGER NOT NULL DEFAULT 0, -- entities that it adds, less those that it deletes
    progress    TEXT,
    record      TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_node ON jobs (node);
CREATE INDEX jobs_queued ON jobs (queue) WHERE not_before IS NOT NULL;
CREATE INDEX jobs_leased ON jobs (node) WHERE lease_until IS NOT NULL;

CREATE TABLE logs (
    job  INTEGER NOT NULL,
    line INTEGER NOT NULL,
    at   INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (job, line)
) STRICT, WITHOUT ROWID;

-- The versions that an active job, an unfinished scan or a node's last success reads. They and all later ones are kept.
CREATE TABLE pins (
    job     INTEGER NOT NULL,
    dataset INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (job, dataset)
) STRICT, WITHOUT ROWID;
CREATE INDEX pins_by_dataset ON pins (dataset, version);

-- The entity `reader` of a node was made, by `job`, after asking about `fact`.
CREATE TABLE reads (
    node   INTEGER NOT NULL,
    fact   INTEGER NOT NULL,
    reader TEXT NOT NULL,
    job    INTEGER NOT NULL,
    PRIMARY KEY (node, fact, reader)
) STRICT, WITHOUT ROWID;

-- The reads that `reader` made before `job` no longer hold, and wait to be swept.
CREATE TABLE rereads (
    node   INTEGER NOT NULL,
    reader TEXT NOT NULL,
    job    INTEGER NOT NULL,
    PRIMARY KEY (node, reader)
) STRICT, WITHOUT ROWID;

-- The historic queue. Only a node's newest scan may be active.
CREATE TABLE scans (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    node    INTEGER NOT NULL,
    job     INTEGER, -- its latest
    running INTEGER NOT NULL DEFAULT 0,
    waiting INTEGER NOT NULL DEFAULT 0, -- that job waits for the node's lock
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX scans_by_node ON scans (node);
CREATE INDEX scans_running ON scans (node) WHERE running;

-- What an active scan has made so far.
CREATE TABLE staged (
    scan INTEGER NOT NULL,
    key  TEXT NOT NULL,
    row  BLOB NOT NULL,
    PRIMARY KEY (scan, key)
) STRICT;

-- A job's records are unseen until it has a batch. Batches are in the order of their commits, and so are
-- their times. Records that no job wrote have a negative one, and belong to the node with no name.
CREATE TABLE batches (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    node      INTEGER NOT NULL,
    job       INTEGER NOT NULL UNIQUE,
    at        INTEGER NOT NULL,
    compacted INTEGER NOT NULL DEFAULT 0 -- the earlier versions of its records have been pruned
) STRICT;
CREATE INDEX batches_by_time ON batches (at);
CREATE INDEX batches_to_compact ON batches (node) WHERE NOT compacted;

CREATE TABLE records (
    id          INTEGER PRIMARY KEY,
    node        INTEGER NOT NULL,
    job         INTEGER NOT NULL,
    subject     TEXT NOT NULL,
    stream      TEXT NOT NULL,
    space       TEXT NOT NULL,
    external_id TEXT NOT NULL,
    container   TEXT NOT NULL,
    closes      INTEGER NOT NULL,
    owns_id     INTEGER NOT NULL,
    properties  TEXT NOT NULL
) STRICT;
CREATE INDEX records_by_job ON records (job);
CREATE INDEX records_by_id ON records (external_id);

-- The containers that each stream has been written in.
CREATE TABLE streams (
    account   TEXT NOT NULL,
    stream    TEXT NOT NULL,
    container TEXT NOT NULL,
    PRIMARY KEY (account, stream, container)
) STRICT, WITHOUT ROWID;

-- What has been pushed to a node, until a commit takes it.
CREATE TABLE pushes (
    node     INTEGER NOT NULL,
    place    INTEGER NOT NULL, -- the bytes up to its end, counted from when the node last had none
    at       INTEGER NOT NULL,
    complete INTEGER NOT NULL, -- in microseconds
    body     BLOB NOT NULL,
    PRIMARY KEY (node, place)
) STRICT;

-- Small JSON values, such as tokens and notifications.
CREATE TABLE documents (
    account TEXT NOT NULL,
    shelf   TEXT NOT NULL,
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    expires INTEGER,
    PRIMARY KEY (account, shelf, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX documents_expiring ON documents (account, expires) WHERE expires IS NOT NULL;
