//! Shares out the process's limit on open files, so that no kind of connection can use it up.

use guichet_os::open_files;

const MIN_CONNECTIONS: usize = 8;

/// The agents' port gets 288 under a limit of 1,024.
pub fn max_agent_connections() -> usize {
    share_of_open_files(9)
}

/// The console's port gets 32 under a limit of 1,024.
pub fn max_console_connections() -> usize {
    share_of_open_files(1)
}

/// The browser's proxies together get 160 under a limit of 1,024. Each connection takes two files.
pub fn max_proxy_connections() -> usize {
    share_of_open_files(5)
}

fn share_of_open_files(thirty_seconds: usize) -> usize {
    (open_files::limit() * thirty_seconds / 32).max(MIN_CONNECTIONS)
}
