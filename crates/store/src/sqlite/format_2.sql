-- The JSON of cursors, jobs and schemas has fields that a release of format 1 would drop.

-- An account that has a token stays locked when the last one is revoked.
INSERT INTO documents (account, shelf, key, value)
SELECT DISTINCT account, 'access', 'locked', 'true' FROM documents WHERE shelf = 'tokens';

-- A replication slot is on record apart from its source's cursor, so that it can be released.
INSERT OR IGNORE INTO documents (account, shelf, key, value)
SELECT account, 'resources', (cursor ->> 'system') || '/' || (cursor ->> 'slot'), json_object(
    'node', name,
    'kind', 'replication slot',
    'name', cursor ->> 'slot',
    'system', CAST(cursor ->> 'system' AS TEXT))
FROM nodes
WHERE CASE WHEN json_valid(cursor) THEN
    json_type(cursor, '$.slot') = 'text' AND json_type(cursor, '$.system') = 'integer' END;
