//! Writes the pieces of SQL through which a read sees a committed layer's records over its collection's own.
//!
//! Each `project` and `collection` here is SQL, such as the placeholder `$1`, and never a name.

use crate::database::Database;

/// Returns an expression for the name of the collection's committed layer. It is null if there is none.
pub(super) fn committed_layer_name(project: &str, collection: &str) -> String {
    format!("(SELECT name FROM layers WHERE project = {project} AND collection = {collection} AND state = 'committed')")
}

/// Returns the condition for the records that a reader sees of the project in `$1` and the collection in `$2`.
pub(super) fn is_visible(database: &Database) -> String {
    let layer = committed_layer_name("$1", "$2");
    let is_current = is_current(database, "$1", "$2");
    format!("brief(project) = brief($1) AND brief(collection) IN (brief($2), brief({layer})) AND {is_current}")
}

/// Returns the condition that the committed layer has not replaced a record.
pub(super) fn is_current(database: &Database, project: &str, collection: &str) -> String {
    let layer = committed_layer_name(project, collection);
    let newer = has_same_key(database, "newer", project, &layer);
    format!(
        "({layer} IS NULL OR records.collection <> {collection} \
         OR NOT EXISTS (SELECT 1 FROM records AS newer WHERE {newer}))"
    )
}

/// Returns the columns that make a [`RecordRow`](super::RecordRow).
pub(super) fn row_columns(database: &Database, project: &str, collection: &str) -> String {
    format!("key, data, {}, updated_at", inherited_column(database, "created_at", project, collection))
}

/// Returns an expression for a column that a layer's record takes from the record that it replaces.
pub(super) fn inherited_column(database: &Database, column: &str, project: &str, collection: &str) -> String {
    let older = has_same_key(database, "older", project, collection);
    format!(
        "COALESCE(CASE WHEN records.collection <> {collection} \
         THEN (SELECT older.{column} FROM records AS older WHERE {older}) END, records.{column})"
    )
}

/// Returns the condition that the row `other` is the record of `collection` with the same key as the row `records`.
pub(super) fn has_same_key(database: &Database, other: &str, project: &str, collection: &str) -> String {
    // PostgreSQL has no statistics for a new layer, so either of its two indexes must lead straight to the key.
    let by_start = database.by_dialect(String::new(), format!("AND left({other}.key, 300) = left(records.key, 300)"));
    format!(
        "brief({other}.project) = brief({project}) AND brief({other}.collection) = brief({collection}) \
         AND brief({other}.key) = brief(records.key) {by_start}"
    )
}
