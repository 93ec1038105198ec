//! The statements on the versions and indexes of datasets that all databases share.
//!
//! In `indexes`, `place` is the position of the indexed column, and `version` and `entity` say how
//! far the index has come. A *posting* pairs the hash of a cell (`value`) with the id of a stored
//! row (`entity`) in one index (`idx`).

statements! {
    /// Selects a node's id, and the oldest and newest versions that can be read.
    SELECT_KEPT_VERSIONS = "SELECT id, oldest, version FROM nodes WHERE account = $1 AND name = $2";

    SELECT_VERSION = "SELECT schema, len FROM versions WHERE node = $1 AND version = $2";

    SELECT_AS_OF = "
        SELECT as_of
        FROM nodes JOIN versions ON node = id
        WHERE account = $1 AND name = $2 AND versions.version = $3";

    INSERT_VERSION = "
        INSERT INTO versions (node, version, job, as_of, len, schema)
        VALUES ($1, $2, $3, $4, $5, $6)";

    PUBLISH_VERSION = "UPDATE nodes SET version = $1 WHERE id = $2";

    ADD_WRITE_COUNTS = "
        UPDATE jobs SET changed = changed + $1, growth = growth + $2 WHERE id = $3";

    ADD_CHANGE_COUNT = "UPDATE jobs SET changed = changed + $1 WHERE id = $2";

    /// Selects the index of a node's column, if it covers the version `$3`.
    SELECT_READY_INDEX = "SELECT id FROM indexes WHERE node = $1 AND place = $2 AND version > $3";

    SELECT_INDEXES = "SELECT id, place FROM indexes WHERE node = $1";

    /// Creates the index of a node's column if it is missing, and returns how far it has come.
    /// The update changes nothing, but it locks and returns a row that exists.
    OPEN_INDEX = "
        INSERT INTO indexes (node, place) VALUES ($1, $2)
        ON CONFLICT (node, place) DO UPDATE SET place = excluded.place
        RETURNING id, version, entity";

    SET_INDEX_PROGRESS = "UPDATE indexes SET version = $1, entity = $2 WHERE id = $3";

    DELETE_POSTING = "DELETE FROM postings WHERE idx = $1 AND value = $2 AND entity = $3";
}
