//! The statements on documents that all databases share. The column `shelf` is the collection.

statements! {
    /// Selects a page of documents that have not expired at the time `$4`.
    SELECT_PAGE = "
        SELECT key, value
        FROM documents
        WHERE account = $1 AND shelf = $2 AND key >= $3 AND (expires IS NULL OR expires > $4)
        ORDER BY key
        LIMIT $5";

    /// Inserts: account, collection, key, value, time of expiry.
    INSERT = "INSERT INTO documents VALUES ($1, $2, $3, $4, $5)";

    DELETE = "DELETE FROM documents WHERE account = $1 AND shelf = $2 AND key = $3";

    DELETE_EXPIRED = "DELETE FROM documents WHERE account = $1 AND expires <= $2";
}
