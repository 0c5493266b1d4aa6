-- A large write to a collection. Its records are stored a batch at a time in a hidden collection, whose name is the
-- layer's. The state is "staging", then "committed" or "discarded". src/records/layers.rs has the rest.
CREATE TABLE layers (
    name       TEXT PRIMARY KEY,
    project    TEXT NOT NULL,
    collection TEXT NOT NULL,
    state      TEXT NOT NULL,
    node       INTEGER NOT NULL,
    batches    INTEGER NOT NULL
) STRICT;

-- The size of each stored result and of each workspace, by its place in the blob store.
CREATE TABLE blob_sizes (
    name    TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    bytes   INTEGER NOT NULL
) STRICT;

-- How much each project stores. Each row counts for its texts, and for 100 bytes more.
CREATE TABLE usage (
    project TEXT PRIMARY KEY,
    bytes   INTEGER NOT NULL
) STRICT;

INSERT INTO usage SELECT project, SUM(bytes) FROM (
    SELECT project, 100 + octet_length(collection) + octet_length(key) + octet_length(data) + octet_length(terms) AS bytes
    FROM records
    UNION ALL
    SELECT project, 100 + octet_length(name) + octet_length(scope) + COALESCE(octet_length(uri), 0)
        + octet_length(title) + octet_length(text) + octet_length(title_terms) + octet_length(terms)
    FROM documents
    UNION ALL
    SELECT project, 100 + octet_length(queue) + octet_length(data) + octet_length(concat(group_key, dedupe_key, last_error))
    FROM items
) GROUP BY project;

CREATE TRIGGER count_added_record AFTER INSERT ON records BEGIN
    INSERT INTO usage VALUES (
        new.project,
        100 + octet_length(new.collection) + octet_length(new.key) + octet_length(new.data) + octet_length(new.terms)
    ) ON CONFLICT (project) DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER count_changed_record AFTER UPDATE ON records BEGIN
    UPDATE usage SET bytes = bytes
        + octet_length(new.collection) + octet_length(new.data) + octet_length(new.terms)
        - octet_length(old.collection) - octet_length(old.data) - octet_length(old.terms)
    WHERE project = new.project;
END;

CREATE TRIGGER count_removed_record AFTER DELETE ON records BEGIN
    UPDATE usage SET bytes = bytes
        - 100 - octet_length(old.collection) - octet_length(old.key) - octet_length(old.data) - octet_length(old.terms)
    WHERE project = old.project;
END;

CREATE TRIGGER count_added_document AFTER INSERT ON documents BEGIN
    INSERT INTO usage VALUES (
        new.project,
        100 + octet_length(new.name) + octet_length(new.scope) + COALESCE(octet_length(new.uri), 0)
            + octet_length(new.title) + octet_length(new.text) + octet_length(new.title_terms) + octet_length(new.terms)
    ) ON CONFLICT (project) DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER count_changed_document AFTER UPDATE ON documents BEGIN
    UPDATE usage SET bytes = bytes
        + octet_length(new.scope) + COALESCE(octet_length(new.uri), 0)
        + octet_length(new.title) + octet_length(new.text) + octet_length(new.title_terms) + octet_length(new.terms)
        - octet_length(old.scope) - COALESCE(octet_length(old.uri), 0)
        - octet_length(old.title) - octet_length(old.text) - octet_length(old.title_terms) - octet_length(old.terms)
    WHERE project = new.project;
END;

CREATE TRIGGER count_removed_document AFTER DELETE ON documents BEGIN
    UPDATE usage SET bytes = bytes
        - 100 - octet_length(old.name) - octet_length(old.scope) - COALESCE(octet_length(old.uri), 0)
        - octet_length(old.title) - octet_length(old.text) - octet_length(old.title_terms) - octet_length(old.terms)
    WHERE project = old.project;
END;

CREATE TRIGGER count_added_item AFTER INSERT ON items BEGIN
    INSERT INTO usage VALUES (
        new.project,
        100 + octet_length(new.queue) + octet_length(new.data)
            + octet_length(concat(new.group_key, new.dedupe_key, new.last_error))
    ) ON CONFLICT (project) DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER count_changed_item AFTER UPDATE OF data, last_error ON items BEGIN
    UPDATE usage SET bytes = bytes
        + octet_length(new.data) + COALESCE(octet_length(new.last_error), 0)
        - octet_length(old.data) - COALESCE(octet_length(old.last_error), 0)
    WHERE project = new.project;
END;

CREATE TRIGGER count_removed_item AFTER DELETE ON items BEGIN
    UPDATE usage SET bytes = bytes
        - 100 - octet_length(old.queue) - octet_length(old.data)
        - octet_length(concat(old.group_key, old.dedupe_key, old.last_error))
    WHERE project = old.project;
END;

CREATE TRIGGER count_added_blob AFTER INSERT ON blob_sizes BEGIN
    INSERT INTO usage VALUES (new.project, new.bytes) ON CONFLICT (project) DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER count_changed_blob AFTER UPDATE ON blob_sizes BEGIN
    UPDATE usage SET bytes = bytes + new.bytes - old.bytes WHERE project = new.project;
END;

CREATE TRIGGER count_removed_blob AFTER DELETE ON blob_sizes BEGIN
    UPDATE usage SET bytes = bytes - old.bytes WHERE project = old.project;
END;
