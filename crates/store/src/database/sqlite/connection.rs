//! Opens one SQLite connection and runs statements on it. Everything here blocks.

use std::{
    cell::RefCell,
    collections::HashMap,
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
const MAX_BUSY_RETRIES: i32 = 5000;
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// Each checkpoint waits for the disk.
const PAGES_BETWEEN_CHECKPOINTS: i32 = 4000;
const MAX_CACHED_STATEMENTS: usize = 100;
/// Rows are passed to a [`RowSink`] in chunks of about this many bytes.
const CHUNK_BYTES: usize = 256 << 10;
/// A value takes about this much memory besides its text or its bytes.
const VALUE_OVERHEAD_BYTES: usize = 32;

/// Takes a chunk of rows, and returns whether more are wanted.
type RowSink<'a> = &'a dyn Fn(Vec<SqlRow>) -> bool;

pub(super) struct Connection {
    pub(super) raw: rusqlite::Connection,
    /// Holds the text of each cached statement as it is spelled for SQLite.
    spellings: RefCell<HashMap<String, String>>,
    needs_checkpoint: Arc<AtomicBool>,
    /// Whether the busy handler waits for another process's write.
    may_wait: Arc<AtomicBool>,
}

pub(super) struct Execution {
    pub(super) changes: u64,
    /// These are the rows that no [`RowSink`] has taken.
    pub(super) rows: Vec<SqlRow>,
}

impl Connection {
    pub(super) fn open(path: &Path, cache_kib: u32) -> rusqlite::Result<Self> {
        let mut raw = rusqlite::Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        let may_wait = Arc::new(AtomicBool::new(true));
        let handler_may_wait = may_wait.clone();
        raw.busy_handler(Some(move |retries| {
            let will_retry = handler_may_wait.load(Relaxed) && retries < MAX_BUSY_RETRIES;
            if will_retry {
                std::thread::sleep(BUSY_INTERVAL);
            }
            will_retry
        }))?;
        // Only a file that is still empty can be given the means to shrink.
        if raw.query_one("PRAGMA page_count", [], |row| row.get::<_, i64>(0))? == 0 {
            raw.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        raw.set_prepared_statement_cache_capacity(MAX_CACHED_STATEMENTS);
        raw.execute_batch(&format!("PRAGMA cache_size = -{cache_kib}"))?;
        // NORMAL leaves it to `Pool::sync` to bring a commit to the disk. A restore swells the log, which would
        // otherwise keep its size.
        raw.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216",
        )?;
        // This takes the place of SQLite's own checkpoints, which would fall on any statement.
        let needs_checkpoint = Arc::<AtomicBool>::default();
        let hook_needs_checkpoint = needs_checkpoint.clone();
        raw.wal_hook(Some(move |_: &mut Wal, pages| {
            hook_needs_checkpoint.store(pages >= PAGES_BETWEEN_CHECKPOINTS, Relaxed);
            Ok(())
        }))?;
        Ok(Self { raw, spellings: RefCell::default(), needs_checkpoint, may_wait })
    }

    /// Runs `statement`, or returns `None` if it would have to wait for a checkpoint or for another process.
    pub(super) fn run_without_waiting(&self, statement: &Statement) -> rusqlite::Result<Option<Execution>> {
        if self.needs_checkpoint.load(Relaxed) {
            return Ok(None);
        }
        self.may_wait.store(false, Relaxed);
        let result = self.execute(statement, None);
        self.may_wait.store(true, Relaxed);
        match result {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Runs `statement`, and then a checkpoint if one is due.
    pub(super) fn run(&self, statement: &Statement, sink: Option<RowSink<'_>>) -> rusqlite::Result<Execution> {
        let execution = self.execute(statement, sink)?;
        if self.needs_checkpoint.load(Relaxed)
            && self.raw.is_autocommit()
            && let Err(error) = self.raw.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")
        {
            tracing::debug!(%error, "A checkpoint failed. The statement stands, and the next one tries again.");
        }
        Ok(execution)
    }

    pub(super) fn roll_back(&self) -> rusqlite::Result<()> {
        if self.raw.is_autocommit() { Ok(()) } else { self.raw.execute_batch("ROLLBACK") }
    }

    fn execute(&self, statement: &Statement, sink: Option<RowSink<'_>>) -> rusqlite::Result<Execution> {
        let rows = if statement.is_cached {
            bind_and_read(&mut *self.prepare_cached(&statement.text)?, &statement.values, sink)?
        } else {
            bind_and_read(&mut self.raw.prepare(&placeholders::for_sqlite(&statement.text))?, &statement.values, sink)?
        };
        Ok(Execution { changes: self.raw.changes(), rows })
    }

    fn prepare_cached(&self, text: &str) -> rusqlite::Result<rusqlite::CachedStatement<'_>> {
        let mut spellings = self.spellings.borrow_mut();
        if let Some(spelled) = spellings.get(text) {
            return self.raw.prepare_cached(spelled);
        }
        if spellings.len() >= MAX_CACHED_STATEMENTS {
            spellings.clear();
        }
        self.raw.prepare_cached(spellings.entry(text.to_owned()).or_insert(placeholders::for_sqlite(text)))
    }
}

fn bind_and_read(
    prepared: &mut rusqlite::Statement<'_>,
    values: &[SqlValue],
    sink: Option<RowSink<'_>>,
) -> rusqlite::Result<Vec<SqlRow>> {
    bind_values(prepared, values)?;
    let types = Arc::from_iter(prepared.columns().map(|column| column.decl_type().unwrap_or_default().to_owned()));
    let mut cursor = prepared.raw_query();
    let mut rows = Vec::new();
    let mut chunk_bytes = 0;
    while let Some(row) = cursor.next()? {
        let columns = (0..types.len()).map(|index| row.get_ref_unwrap(index));
        chunk_bytes += columns.clone().map(memory_bytes).sum::<usize>();
        rows.push(SqlRow::from_sqlite(columns.map(to_owned_value).collect(), types.clone()));
        if let Some(sink) = sink
            && chunk_bytes >= CHUNK_BYTES
        {
            chunk_bytes = 0;
            if !sink(std::mem::take(&mut rows)) {
                break;
            }
        }
    }
    Ok(rows)
}

fn bind_values(prepared: &mut rusqlite::Statement<'_>, values: &[SqlValue]) -> rusqlite::Result<()> {
    if prepared.parameter_count() != values.len() {
        return Err(rusqlite::Error::InvalidParameterCount(values.len(), prepared.parameter_count()));
    }
    for (position, value) in (1..).zip(values) {
        match value {
            SqlValue::Text(text) => prepared.raw_bind_parameter(position, text)?,
            SqlValue::Integer(number) => prepared.raw_bind_parameter(position, number)?,
            SqlValue::Bytes(bytes) => prepared.raw_bind_parameter(position, bytes)?,
            SqlValue::Boolean(boolean) => prepared.raw_bind_parameter(position, boolean)?,
        }
    }
    Ok(())
}

fn memory_bytes(value: ValueRef<'_>) -> usize {
    VALUE_OVERHEAD_BYTES + value.as_bytes().map_or(0, <[u8]>::len)
}

/// A text that is not UTF-8 becomes a blob, so that it spoils its own row and not the rows after it.
fn to_owned_value(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => Value::Text(text.to_owned()),
            Err(_) => Value::Blob(bytes.to_vec()),
        },
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
    }
}
