//! Keeps `needs.txt` true, so that a machine with every program shows what a bare machine would lack.

use std::{env, thread};

const NEEDS: &str = include_str!("../needs.txt");

/// Fails the running test unless `needs.txt` gives it `program`. A fixture calls this before it uses that program.
#[track_caller]
pub fn require(program: &str) {
    let thread = thread::current();
    // The runner names a thread for its test, unless it runs all of them on the main thread.
    let Some(test) = thread.name().filter(|name| *name != "main") else { return };
    let binary = env::current_exe().expect("the path of the tests");
    let file_name = binary.file_name().unwrap_or_default().to_string_lossy();
    // Cargo adds a hash to the crate's name.
    let crate_name = file_name.split('-').next().unwrap_or_default();
    let test = format!("{crate_name}::{test}");
    assert!(is_listed(NEEDS, &test, program), "{test} needs {program}. Say so in crates/testkit/needs.txt.");
}

fn is_listed(needs: &str, test: &str, program: &str) -> bool {
    needs.lines().any(|line| {
        let mut words = line.split_whitespace();
        words.next().is_some_and(|prefix| test.starts_with(prefix)) && words.any(|word| word == program)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_has_the_programs_of_every_line_that_begins_its_name() {
        let needs = "# main::a:: git\n\nmain::a:: node\nmain::a::b:: bwrap pwsh\nmain::c:: weed";
        let programs = ["node", "bwrap", "pwsh", "weed", "git"];
        let listed = programs.map(|program| is_listed(needs, "main::a::b::test", program));
        assert_eq!(listed, [true, true, true, false, false]);
    }
}
