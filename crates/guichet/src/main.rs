//! Starts the program. Its code is in the library, which Cargo can compile before the other crates are finished.

use std::process::ExitCode;

fn main() -> ExitCode {
    guichet::run()
}
