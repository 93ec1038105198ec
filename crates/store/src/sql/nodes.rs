//! The statements on a node's row that all databases share.
//!
//! The columns `sync`, `deployed` and `agenda` hold JSON: how a check's sync was set up, which
//! rules were deployed to it, and what is asked of the node, such as a pause or a backfill.

/// The columns from which the engine's `NodeRow` is read.
macro_rules! node_columns {
    () => {
        "id, revision, version, last_job, last_success, scan_job"
    };
}
pub(crate) use node_columns;

/// A query, up to its `WHERE`, for the part of a `NodeState` that is on the node's row.
macro_rules! select_node_states {
    () => {
        concat!(
            "SELECT ",
            $crate::sql::nodes::node_columns!(),
            ",
                name,
                coalesce((SELECT len FROM versions WHERE node = id AND version = nodes.version), 0),
                sync,
                deployed,
                agenda,
                EXISTS (SELECT 1 FROM scans WHERE node = nodes.id)
            FROM nodes "
        )
    };
}
pub(crate) use select_node_states;

statements! {
    SELECT_STATE = concat!(select_node_states!(), "WHERE account = $1 AND name = $2");

    SELECT_BY_NAME = concat!(
        "SELECT ", node_columns!(), " FROM nodes WHERE account = $1 AND name = $2"
    );

    SELECT_BY_ID = concat!("SELECT ", node_columns!(), " FROM nodes WHERE id = $1");

    INSERT = concat!(
        "INSERT INTO nodes (account, name) VALUES ($1, $2) RETURNING ", node_columns!()
    );

    SELECT_CURSOR = "SELECT cursor FROM nodes WHERE account = $1 AND name = $2";

    SELECT_AGENDA = "SELECT agenda FROM nodes WHERE id = $1";

    SET_AGENDA = "UPDATE nodes SET agenda = $1 WHERE id = $2";

    SET_DEPLOYMENT = "UPDATE nodes SET deployed = $1 WHERE id = $2";

    /// Selects each version of a node that is kept, with the time that its rows are as of.
    SELECT_VERSION_TIMES = "SELECT version, as_of FROM versions WHERE node = $1 ORDER BY version";
}
