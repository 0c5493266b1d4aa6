//! Child processes. None that is started here outlives its handle, unless it is abandoned on purpose.

pub mod inherited;
pub mod keeper;
pub mod piped;
pub mod stdio;
pub mod subreaper;
pub mod supervised;
pub mod this_program;
pub mod tree;

use std::process::Command;

/// Keeps from a child the variables that may hold a key to Guichet's stores.
pub fn remove_private_variables(command: &mut Command) {
    let mut prefixes = vec!["GUICHET_", "OTEL_"];
    if std::env::var_os("GUICHET_BLOB_URL").is_some() {
        prefixes.push("AWS_");
    }
    if std::env::var_os("GUICHET_DATABASE_URL").is_some() {
        prefixes.push("PG");
    }
    for (name, _) in std::env::vars_os() {
        if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}
