//! The users of the machine, for the tests that run Guichet or a client as another one.

const ROOT: u32 = 0;
const NOBODY: u32 = 65534;

pub(crate) fn current_user() -> u32 {
    rustix::process::getuid().as_raw()
}

/// One of the two runs the tests. If that is the ordinary user, becoming root takes sudo.
pub(crate) fn root_and_ordinary_user() -> [u32; 2] {
    match current_user() {
        ROOT => [ROOT, NOBODY],
        user => [ROOT, user],
    }
}
