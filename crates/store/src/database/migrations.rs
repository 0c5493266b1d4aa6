//! Lists each database's migrations. A database's format is the number of migrations that it has been through.

pub(crate) const SQLITE_MAIN_MIGRATIONS: [&str; 2] =
    [include_str!("../../migrations/sqlite/main-1.sql"), include_str!("../../migrations/sqlite/main-2.sql")];

pub(crate) const SQLITE_AUDIT_MIGRATIONS: [&str; 2] =
    [include_str!("../../migrations/sqlite/audit-1.sql"), include_str!("../../migrations/sqlite/audit-2.sql")];

pub(super) const POSTGRES_MIGRATIONS: [&str; 2] =
    [include_str!("../../migrations/postgres/1.sql"), include_str!("../../migrations/postgres/2.sql")];
