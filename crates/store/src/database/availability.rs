//! Knows whether PostgreSQL answers, so that during an outage each statement fails at once and names the cause.

use std::{task::Poll, time::Duration};

use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use sqlx::{PgConnection, postgres::PgConnectOptions};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::postgres::open_connection;
use crate::error::{StoreError, StoreResult, postgres_cause};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);

/// Holds the cause for as long as there is an outage.
#[derive(Clone)]
pub(crate) struct Availability(watch::Receiver<Option<String>>);

impl Availability {
    /// Watches the database over a connection of its own, until the last clone is dropped.
    pub(super) fn monitor(connection: PgConnection, options: PgConnectOptions) -> Self {
        let (outage, receiver) = watch::channel(None);
        guichet_core::spawn(async move {
            tokio::select! {
                () = outage.closed() => {}
                () = send_heartbeats(connection, &options, &outage) => {}
            }
        });
        Self(receiver)
    }

    pub(crate) fn check(&self) -> StoreResult<()> {
        match &*self.0.borrow() {
            Some(cause) => Err(StoreError::Unavailable(cause.clone())),
            None => Ok(()),
        }
    }

    /// Runs `work` unless there is an outage, and gives it up when one begins.
    pub(crate) async fn guard<T>(self, work: impl Future<Output = sqlx::Result<T>>) -> StoreResult<T> {
        tokio::select! {
            biased;
            error = self.wait_for_outage() => Err(error),
            result = work => Ok(result?),
        }
    }

    /// Guards a stream as [`Self::guard`] does a future. The stream ends after the outage's error.
    pub(super) fn guard_stream<'a, T: Send + 'a>(
        self,
        mut rows: BoxStream<'a, sqlx::Result<T>>,
    ) -> BoxStream<'a, StoreResult<T>> {
        let mut outage = Some(self.wait_for_outage().boxed());
        let guarded = stream::poll_fn(move |context| {
            let Some(waiting) = &mut outage else { return Poll::Ready(None) };
            if let Poll::Ready(error) = waiting.poll_unpin(context) {
                outage = None;
                return Poll::Ready(Some(Err(error)));
            }
            rows.poll_next_unpin(context).map_err(StoreError::from)
        });
        guarded.boxed()
    }

    async fn wait_for_outage(mut self) -> StoreError {
        let cause = self.0.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        StoreError::Unavailable(cause.unwrap_or_else(|| "Guichet is stopping".to_owned()))
    }
}

async fn send_heartbeats(first: PgConnection, options: &PgConnectOptions, outage: &watch::Sender<Option<String>>) {
    let mut connection = Some(first);
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        let cause = heartbeat(&mut connection, options).await.err();
        let previous_cause = outage.borrow().clone();
        match (&previous_cause, &cause) {
            (None, Some(cause)) => {
                tracing::error!("The database has gone away, and calls are refused until it is back: {cause}");
            }
            (Some(_), None) => tracing::info!("The database is back."),
            _ => {}
        }
        if previous_cause != cause {
            outage.send_replace(cause);
        }
    }
}

/// Fails with the cause of an outage. It leaves the connection to use next time in `reusable`.
async fn heartbeat(reusable: &mut Option<PgConnection>, options: &PgConnectOptions) -> Result<(), String> {
    loop {
        let is_new = reusable.is_none();
        let mut connection = match reusable.take() {
            Some(connection) => connection,
            None => open_connection(options).await?,
        };
        let query = sqlx::query_scalar::<_, bool>("SELECT current_setting('transaction_read_only') = 'on'");
        match timeout(HEARTBEAT_TIMEOUT, query.fetch_one(&mut connection)).await {
            Err(_) => return Err("it does not answer".to_owned()),
            Ok(Ok(true)) => return Err("it is read-only".to_owned()),
            Ok(Ok(false)) => {
                *reusable = Some(connection);
                return Ok(());
            }
            Ok(Err(error)) if is_new => return Err(postgres_cause(&error)),
            // One connection that was closed is no outage, if another can be made.
            Ok(Err(_)) => {}
        }
    }
}
