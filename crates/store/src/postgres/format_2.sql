-- The steps are SQLite's, where they are explained.

INSERT INTO documents (account, shelf, key, value)
SELECT DISTINCT account, 'access', 'locked'::bytea, 'true' FROM documents WHERE shelf = 'tokens';

WITH slots AS (
    SELECT account, name,
        substring(cursor FROM '"slot":"([a-z0-9_]+)"') AS slot,
        substring(cursor FROM '"system":(-?[0-9]+)') AS system
    FROM nodes)
INSERT INTO documents (account, shelf, key, value)
SELECT account, 'resources', convert_to(system || '/' || slot, 'UTF8'),
    json_build_object('node', name, 'kind', 'replication slot', 'name', slot, 'system', system)::text
FROM slots WHERE slot IS NOT NULL AND system IS NOT NULL
ON CONFLICT DO NOTHING;

-- It has no key, and a database that publishes all of its tables refuses to update such a table.
ALTER TABLE format REPLICA IDENTITY FULL;
