-- The changes of format 2 in ../sqlite/.

CREATE TABLE layers (
    name       words NOT NULL,
    project    words NOT NULL,
    collection words NOT NULL,
    state      words NOT NULL,
    node       BIGINT NOT NULL,
    batches    BIGINT NOT NULL
);

CREATE UNIQUE INDEX layers_by_name ON layers (brief(name));

CREATE TABLE blob_sizes (name words PRIMARY KEY, project words NOT NULL, bytes BIGINT NOT NULL);

-- A project's usage is the sum of its rows. Each connection adds to a row of its own, so that no write waits for another.
CREATE TABLE usage (project words NOT NULL, bytes BIGINT NOT NULL, backend BIGINT NOT NULL, PRIMARY KEY (project, backend));

-- Makes a table count towards usage, now and at each change. "size" is an expression of a row's columns.
CREATE PROCEDURE count_usage(counted TEXT, size TEXT) LANGUAGE plpgsql AS $make$
DECLARE
    tally CONSTANT TEXT := 'INSERT INTO usage SELECT project, SUM(bytes), pg_backend_pid() FROM (%s) AS changes
        GROUP BY project HAVING SUM(bytes) <> 0
        ON CONFLICT (project, backend) DO UPDATE SET bytes = usage.bytes + excluded.bytes';
    added CONSTANT TEXT := format('SELECT project, %s AS bytes FROM added', size);
    removed CONSTANT TEXT := format('SELECT project, -(%s) AS bytes FROM removed', size);
    event RECORD;
BEGIN
    FOR event IN SELECT * FROM (VALUES
        ('insert', 'NEW TABLE AS added', added),
        ('update', 'NEW TABLE AS added OLD TABLE AS removed', added || ' UNION ALL ' || removed),
        ('delete', 'OLD TABLE AS removed', removed)
    ) AS events (name, transitions, changes) LOOP
        EXECUTE format(
            'CREATE FUNCTION count_%s_%s() RETURNS trigger LANGUAGE plpgsql AS %L',
            counted, event.name, 'BEGIN ' || format(tally, event.changes) || '; RETURN NULL; END'
        );
        EXECUTE format(
            'CREATE TRIGGER count_%2$s AFTER %2$s ON %1$s REFERENCING %3$s EXECUTE FUNCTION count_%1$s_%2$s()',
            counted, event.name, event.transitions
        );
    END LOOP;
    EXECUTE format(tally, format('SELECT project, %s AS bytes FROM %s', size, counted));
END $make$;

CALL count_usage(
    'records',
    '100 + octet_length(collection) + octet_length(key) + octet_length(data) + octet_length(terms)'
);
CALL count_usage(
    'documents',
    '100 + octet_length(name) + octet_length(scope) + COALESCE(octet_length(uri), 0)
        + octet_length(title) + octet_length(text) + octet_length(title_terms) + octet_length(terms)'
);
CALL count_usage(
    'items',
    '100 + octet_length(queue) + octet_length(data) + octet_length(concat(group_key, dedupe_key, last_error))'
);
CALL count_usage('blob_sizes', 'bytes');
DROP PROCEDURE count_usage;

ALTER TABLE entries ADD COLUMN details words;

-- A view keeps the columns that it was made with.
DROP VIEW appended;
CREATE VIEW appended AS SELECT *, NULL::TEXT AS expected, NULL::TEXT AS mark FROM entries;

CREATE OR REPLACE FUNCTION append() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO entries VALUES (
        new.id, new.kind, new.intent_id, new.parent_id, new.time, new.project, new.agent, new.end_user,
        new.conversation, new.server, new.tool, new.arguments, new.result, new.error, new.decision, new.duration_ms,
        new.previous, new.hash, new.details
    );
    IF new.mark IS NOT NULL THEN
        INSERT INTO head VALUES (1, new.mark) ON CONFLICT (one) DO UPDATE SET mark = new.mark;
    END IF;
    RETURN new;
END $$;

CREATE TRIGGER append INSTEAD OF INSERT ON appended FOR EACH ROW EXECUTE FUNCTION append();
