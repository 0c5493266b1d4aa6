//! A real PostgreSQL, which a test can take away and bring back, and a PgBouncer to put before it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::PathBuf,
    process::Command,
};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{
    daemon::{Daemon, free_port, unprivileged_command, world_writable_folder},
    needs::require,
};

pub struct Postgres {
    daemon: Option<Daemon>,
    folder: TempDir,
    pub port: u16,
}

/// Finds one of PostgreSQL's programs, which Debian keeps off the `PATH`.
fn postgres_program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let candidates = versions.map(|version| version.path().join("bin").join(name));
    candidates.filter(|program| program.exists()).max().unwrap_or(name.into())
}

impl Postgres {
    pub const PASSWORD: &str = "planted-password";

    pub async fn start() -> Self {
        require("postgres");
        let folder = world_writable_folder();
        fs::write(folder.path().join("password"), Self::PASSWORD).expect("our own folder");
        let mut initdb = unprivileged_command(postgres_program("initdb"), folder.path());
        initdb.args("-D data -U guichet --pwfile password -A password -E UTF8 --no-sync".split(' '));
        // Texts sort by a language's rules, as they do on most servers.
        initdb.args("--locale C --locale-provider icu --icu-locale en".split(' '));
        let output = initdb.output().expect("setpriv");
        assert!(output.status.success(), "scripts/test installs PostgreSQL: {output:?}");
        let mut postgres = Self { daemon: None, folder, port: free_port() };
        postgres.come_back().await;
        postgres
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// Returns the address of the database through a proxy or a pooler on `port`.
    pub fn url_at(port: u16) -> String {
        format!("postgres://guichet:{}@127.0.0.1:{port}/postgres", Self::PASSWORD)
    }

    /// Restarts the server so that it refuses connections without TLS, and returns its certificate for `localhost`, in PEM.
    pub async fn require_tls(&mut self) -> String {
        let certified = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("a certificate");
        let data = self.folder.path().join("data");
        let owner = fs::metadata(&data).expect("our own folder").uid();
        for (name, text) in [
            ("server.crt", certified.cert.pem()),
            ("server.key", certified.signing_key.serialize_pem()),
            ("postgresql.auto.conf", "ssl = on\n".to_owned()),
            ("pg_hba.conf", "hostssl all all 127.0.0.1/32 password\n".to_owned()),
        ] {
            let path = data.join(name);
            fs::write(&path, text).expect("our own folder");
            fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("our own file");
            chown(&path, Some(owner), None).expect("our own file");
        }
        self.crash();
        self.come_back().await;
        certified.cert.pem()
    }

    /// Prepares a `psql` that connects to the database, and stops at the first error.
    pub fn psql(&self) -> Command {
        let mut psql = Command::new(postgres_program("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", &self.url()]);
        psql
    }

    /// Ends the server without a checkpoint, and without a word to its clients.
    pub fn crash(&mut self) {
        self.daemon = None;
    }

    pub async fn come_back(&mut self) {
        let mut postgres = unprivileged_command(postgres_program("postgres"), self.folder.path());
        postgres.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-F", "-p", &self.port.to_string()]);
        self.daemon =
            Some(Daemon::start(postgres, self.folder.path(), "ready to accept connections", Signal::QUIT).await);
    }
}

/// A PgBouncer in session mode, and otherwise with its defaults.
pub struct PgBouncer {
    _daemon: Daemon,
    _folder: TempDir,
    pub port: u16,
}

impl PgBouncer {
    pub async fn start(postgres: &Postgres) -> Self {
        require("pgbouncer");
        let folder = world_writable_folder();
        let port = free_port();
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = session\n",
            postgres.port
        );
        fs::write(folder.path().join("pgbouncer.ini"), config).expect("our own folder");
        let users = format!("\"guichet\" \"{}\"\n", Postgres::PASSWORD);
        fs::write(folder.path().join("users"), users).expect("our own folder");
        let mut pgbouncer = unprivileged_command("/usr/sbin/pgbouncer", folder.path());
        pgbouncer.arg("pgbouncer.ini");
        let daemon = Daemon::start(pgbouncer, folder.path(), "process up", Signal::KILL).await;
        Self { _daemon: daemon, _folder: folder, port }
    }
}
