CREATE TABLE nodes (
    id           INTEGER PRIMARY KEY,
    account      TEXT NOT NULL,
    name         TEXT NOT NULL,
    version      INTEGER NOT NULL DEFAULT 0, -- rows of a higher version are a running job's, and unseen
    oldest       INTEGER NOT NULL DEFAULT 0, -- lower versions have been pruned, and so has this one's feed
    cursor       TEXT,
    last_job     INTEGER,
    last_success INTEGER,
    UNIQUE (account, name)
) STRICT;

CREATE TABLE versions (
    node    INTEGER NOT NULL,
    version INTEGER NOT NULL,
    job     INTEGER NOT NULL,
    as_of   INTEGER NOT NULL, -- when that job started, in milliseconds since 1970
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
    row     BLOB -- NULL is a tombstone
) STRICT;
CREATE UNIQUE INDEX entities_by_key ON entities (node, key, version DESC);
CREATE INDEX entities_by_version ON entities (node, version);

CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    node        INTEGER NOT NULL,
    lease_until INTEGER,                    -- NULL once it has ended
    changed     INTEGER NOT NULL DEFAULT 0, -- its rows in `entities`
    growth      INTEGER NOT NULL DEFAULT 0, -- entities that it adds, less those that it deletes
    record      TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_node ON jobs (node);

-- The versions that a running job, or a node's last success, reads. They and all later ones are kept.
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
