//! A reader's own process. It reads one page after another from standard input, and can open nothing else.

use std::io::{self, Write};

use guichet_os::process::this_program;

use crate::read::read_page;

/// This argument makes the binary a reader's process.
pub const ARGUMENT: &str = "html-reader";
pub(crate) const MAX_MEMORY_BYTES: u64 = 1 << 30;

pub fn run() -> io::Result<()> {
    this_program::confine(MAX_MEMORY_BYTES)?;
    let mut output = io::stdout().lock();
    for line in io::stdin().lines() {
        let mut answer = serde_json::to_vec(&read_page(serde_json::from_str(&line?)?))?;
        answer.push(b'\n');
        output.write_all(&answer)?;
    }
    Ok(())
}
