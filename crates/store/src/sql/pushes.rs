//! The statements on pushes that all databases share. The column `place` is a push's position.
//!
//! A *push* is a body of rows that a sender has posted to a source. It waits in the node's *inbox*,
//! where its position is the number of bytes up to its end.

statements! {
    /// Selects the first and last positions in a node's inbox. Both are 0 if it is empty.
    SELECT_EXTENT = "
        SELECT (SELECT coalesce(min(place), 0) FROM pushes WHERE node = $1),
               (SELECT coalesce(max(place), 0) FROM pushes WHERE node = $1)";

    SELECT_NEXT = "
        SELECT place, at, complete, body
        FROM pushes
        WHERE node = $1 AND place > $2
        ORDER BY place
        LIMIT 1";

    SELECT_OLDEST_TIME = "SELECT at FROM pushes WHERE node = $1 ORDER BY place LIMIT 1";

    /// Inserts: node, position, time of arrival, completeness in microseconds, body.
    INSERT = "INSERT INTO pushes VALUES ($1, $2, $3, $4, $5)";

    DELETE_THROUGH = "DELETE FROM pushes WHERE node = $1 AND place <= $2";
}
