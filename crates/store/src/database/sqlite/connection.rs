//! One SQLite connection. Everything here blocks.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rusqlite::{
    ErrorCode, OpenFlags,
    hooks::Wal,
    types::{Value, ValueRef},
};

use crate::database::{SqlRow, SqlValue, Statement, placeholders};

/// Another process's write is waited for this many times. SQLite's own handler would look too seldom to find the gaps
/// between the batches of a long write.
const BUSY_RETRIES: i32 = 5000;
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// Each checkpoint waits for the disk.
const PAGES_BETWEEN_CHECKPOINTS: i32 = 4000;
/// Rows are handed over in parts of about this many bytes.
const PART: usize = 256 << 10;

pub(super) struct Connection {
    pub(super) raw: rusqlite::Connection,
    is_log_long: Arc<AtomicBool>,
    may_wait: Arc<AtomicBool>,
}

pub(super) struct Execution {
    pub(super) changes: u64,
    /// Those that have not been handed over.
    pub(super) rows: Vec<SqlRow>,
}

impl Connection {
    pub(super) fn open(path: &Path) -> rusqlite::Result<Self> {
        let mut raw = rusqlite::Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        let may_wait = Arc::new(AtomicBool::new(true));
        let is_waiting = may_wait.clone();
        raw.busy_handler(Some(move |retries| {
            let will_retry = is_waiting.load(Relaxed) && retries < BUSY_RETRIES;
            if will_retry {
                std::thread::sleep(BUSY_INTERVAL);
            }
            will_retry
        }))?;
        // Only a file that is still empty can be given the means to shrink.
        if raw.query_one("PRAGMA page_count", [], |row| row.get::<_, i64>(0))? == 0 {
            raw.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        raw.set_prepared_statement_cache_capacity(100);
        // NORMAL leaves it to `Pool::sync` to bring a commit to the disk. A restore swells the log, which would
        // otherwise keep its size.
        raw.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216",
        )?;
        // This takes the place of SQLite's own checkpoints, which would fall on any statement.
        let is_log_long = Arc::<AtomicBool>::default();
        let noted = is_log_long.clone();
        raw.wal_hook(Some(move |_: &mut Wal, pages| {
            noted.store(pages >= PAGES_BETWEEN_CHECKPOINTS, Relaxed);
            Ok(())
        }))?;
        Ok(Self { raw, is_log_long, may_wait })
    }

    /// Runs `statement` unless it would wait for a checkpoint or for another process.
    pub(super) fn run_at_once(&self, statement: &Statement) -> rusqlite::Result<Option<Execution>> {
        if self.is_log_long.load(Relaxed) {
            return Ok(None);
        }
        self.may_wait.store(false, Relaxed);
        let done = self.step(statement, None);
        self.may_wait.store(true, Relaxed);
        match done {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
            done => done.map(Some),
        }
    }

    pub(super) fn run(&self, statement: &Statement, hand_over: Option<HandOver<'_>>) -> rusqlite::Result<Execution> {
        let done = self.step(statement, hand_over)?;
        if self.is_log_long.load(Relaxed) && self.raw.is_autocommit() {
            // The statement stands even if this fails, and the next one tries again.
            let _ = self.raw.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
        Ok(done)
    }

    pub(super) fn roll_back(&self) -> rusqlite::Result<()> {
        if self.raw.is_autocommit() { Ok(()) } else { self.raw.execute_batch("ROLLBACK") }
    }

    fn step(&self, statement: &Statement, hand_over: Option<HandOver<'_>>) -> rusqlite::Result<Execution> {
        let text = placeholders::for_sqlite(&statement.text);
        let (mut kept, mut passing);
        let prepared = if statement.is_cached {
            kept = self.raw.prepare_cached(&text)?;
            &mut *kept
        } else {
            passing = self.raw.prepare(&text)?;
            &mut passing
        };
        if prepared.parameter_count() != statement.cells.len() {
            return Err(rusqlite::Error::InvalidParameterCount(statement.cells.len(), prepared.parameter_count()));
        }
        for (place, cell) in (1..).zip(&statement.cells) {
            match cell {
                SqlValue::Text(text) => prepared.raw_bind_parameter(place, text)?,
                SqlValue::Integer(number) => prepared.raw_bind_parameter(place, number)?,
                SqlValue::Bytes(bytes) => prepared.raw_bind_parameter(place, bytes)?,
                SqlValue::Boolean(truth) => prepared.raw_bind_parameter(place, truth)?,
            }
        }
        let types = Arc::from_iter(prepared.columns().map(|column| column.decl_type().unwrap_or_default().to_owned()));
        let mut cursor = prepared.raw_query();
        let mut rows = Vec::new();
        let mut bytes = 0;
        while let Some(row) = cursor.next()? {
            let values = (0..types.len()).map(|place| row.get_ref_unwrap(place));
            bytes += values.clone().map(|value| 32 + value.as_bytes().map_or(0, <[u8]>::len)).sum::<usize>();
            rows.push(SqlRow::of_sqlite(values.map(owned).collect(), types.clone()));
            if let Some(hand_over) = hand_over.filter(|_| bytes >= PART) {
                bytes = 0;
                if !hand_over(std::mem::take(&mut rows)) {
                    break;
                }
            }
        }
        Ok(Execution { changes: self.raw.changes(), rows })
    }
}

/// Takes some rows, and returns whether more are wanted.
type HandOver<'a> = &'a dyn Fn(Vec<SqlRow>) -> bool;

/// A text that is not UTF-8 spoils its own row, and not those after it.
fn owned(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(text) => {
            str::from_utf8(text).map_or_else(|_| text.to_vec().into(), |text| text.to_owned().into())
        }
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
    }
}
