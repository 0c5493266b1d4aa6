//! The operator's commands, with a file for each.
//!
//! A command reads files through `guichet_config`, and changes things only through `guichet_admin` or by a request to
//! the running server.

pub(crate) mod agent;
pub(crate) mod approvals;
pub(crate) mod audit;
pub(crate) mod background;
pub(crate) mod call;
pub(crate) mod check;
pub(crate) mod connect;
pub(crate) mod console;
mod context;
pub(crate) mod doctor;
pub(crate) mod domain;
pub(crate) mod init;
pub(crate) mod login;
pub(crate) mod manuals;
pub(crate) mod run;
pub(crate) mod secret;
pub(crate) mod server;
pub(crate) mod setup;
pub(crate) mod stdio;
pub(crate) mod storage;
pub(crate) mod trust;

pub(crate) use self::context::CommandContext;

#[cfg(test)]
mod tests {
    use std::{
        fs,
        path::{Path, PathBuf},
    };

    fn files_under(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
    }

    /// The server's wiring is in this crate too and needs these crates, so the manifest cannot keep them away.
    #[test]
    fn no_command_names_a_crate_that_could_open_the_store_or_make_a_gate() {
        let forbidden = ["browser", "exec", "gate", "runtime", "store"].map(|name| format!("guichet_{name}"));
        for file in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/commands")) {
            let text = fs::read_to_string(&file).unwrap();
            assert_eq!(forbidden.iter().find(|name| text.contains(*name)), None, "{}", file.display());
        }
    }
}
