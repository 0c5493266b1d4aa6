//! Accepts connections through any error, and even when the process has run out of descriptors.

use std::{fs::File, io, time::Duration};

use guichet_os::open_files;

const RETRY_DELAY: Duration = Duration::from_millis(50);
const SPARE_DESCRIPTORS: usize = 4;

/// The default acceptor has no spare descriptors, and waits for one to be freed.
#[derive(Default)]
pub struct Acceptor {
    /// These are held only to be closed when a connection finds no descriptor.
    spares: Vec<File>,
    max_spares: usize,
}

impl Acceptor {
    pub fn with_spare_descriptors() -> Self {
        let mut acceptor = Self { spares: Vec::new(), max_spares: SPARE_DESCRIPTORS };
        acceptor.refill();
        acceptor
    }

    /// Calls `accept` until it succeeds.
    pub async fn next<T, Accepting: Future<Output = io::Result<T>>>(&mut self, accept: impl Fn() -> Accepting) -> T {
        self.refill();
        loop {
            match accept().await {
                Ok(connection) => return connection,
                Err(error) if open_files::is_exhausted(&error) && !self.spares.is_empty() => drop(self.spares.pop()),
                Err(error) => {
                    tracing::debug!(%error, "A connection could not be accepted.");
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    fn refill(&mut self) {
        // A spare that cannot be opened now is tried again before the next connection.
        while self.spares.len() < self.max_spares
            && let Ok(spare) = open_files::open_placeholder()
        {
            self.spares.push(spare);
        }
    }
}
