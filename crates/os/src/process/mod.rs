//! Child processes. None that is started here outlives its handle, unless it is abandoned on purpose.

mod group;
pub mod inherited;
#[cfg(unix)]
mod keeper;
mod output;
pub mod piped;
pub mod stdio;
#[cfg(target_os = "linux")]
mod subreaper;
pub mod supervised;
pub mod this_program;
pub mod tree;

use std::{io, path::Path, process::Command};

/// Gives the function that this binary must run if it was started again with `argument`. That returns only if it fails.
pub fn find_helper(argument: &str) -> Option<fn() -> io::Error> {
    match argument {
        #[cfg(unix)]
        keeper::ARGUMENT => Some(keeper::run),
        #[cfg(target_os = "linux")]
        subreaper::ARGUMENT => Some(subreaper::run),
        #[cfg(windows)]
        piped::WRAPPER_ARGUMENT => Some(piped::run_wrapper),
        _ => None,
    }
}

/// Makes a command for a supervised child, such that all that the program starts ends with it and with Guichet.
pub fn contained_command(program: &Path) -> Command {
    cfg_select! {
        unix => { keeper::command(program) }
        // The child's job sees to that.
        windows => { Command::new(program) }
    }
}

/// Makes a command for a supervised child that ends with Guichet, and whose own children can be abandoned.
pub fn tracked_command(program: &Path) -> Command {
    let mut command = cfg_select! {
        target_os = "linux" => { subreaper::command(program) }
        _ => { contained_command(program) }
    };
    remove_private_variables(&mut command);
    command
}

/// Keeps Ctrl-C in the terminal from reaching the child.
pub(crate) fn shield_from_terminal(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(command, group::OWN_HIDDEN_CONSOLE);
}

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
        // Windows ignores the case of a variable's name.
        let compared = if cfg!(windows) { name.to_ascii_uppercase() } else { name.clone() };
        if prefixes.iter().any(|prefix| compared.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}

/// Leaves a child only the variables without which no program works on this system. They say nothing about the user.
pub fn clear_variables(command: &mut Command) {
    let essential: &[&str] = if cfg!(windows) { &["SystemRoot", "ComSpec", "PATHEXT"] } else { &[] };
    command.env_clear().envs(essential.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
}
