//! A real PostgreSQL and a real S3 server, each for one test, which can take them away and bring them back.

use std::{
    fs::{self, File, Permissions},
    hash::{BuildHasher, RandomState},
    net::TcpListener,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::eventually;

/// From below the range of outgoing connections, so that it is still free when its server comes back.
pub fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| 12_000 + (RandomState::new().hash_one(0) % 20_000) as u16);
    ports.into_iter().find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("an endless search")
}

/// It ends with the test's thread. PostgreSQL refuses to run as root, and nothing here needs to.
pub(crate) fn command(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new("setpriv");
    if geteuid().is_root() {
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    command.arg("--pdeathsig=QUIT").arg(program.as_ref()).current_dir(folder).env("HOME", folder).stdin(Stdio::null());
    command
}

pub(crate) fn open_folder() -> TempDir {
    let folder = tempfile::tempdir().expect("a temporary folder");
    fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).expect("our own folder");
    folder
}

pub(crate) struct Daemon(Child, Signal);

impl Daemon {
    pub(crate) async fn start(mut command: Command, folder: &Path, when_ready: &str, to_end: Signal) -> Self {
        let path = folder.join("log");
        let failed = "scripts/test installs it";
        let log = File::create(&path).expect("our own folder");
        let mut daemon =
            Self(command.stdout(log.try_clone().expect("a descriptor")).stderr(log).spawn().expect(failed), to_end);
        let is_ready = async || {
            let log = fs::read_to_string(&path).unwrap_or_default();
            assert!(daemon.0.try_wait().is_ok_and(|ended| ended.is_none()), "{command:?} has ended; {failed}:\n{log}");
            log.contains(when_ready).then_some(())
        };
        eventually(when_ready, is_ready).await;
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.0.try_wait().is_ok_and(|ended| ended.is_none()) {
            let _ = kill_process(Pid::from_child(&self.0), self.1);
            let _ = self.0.wait();
        }
    }
}

pub struct Postgres {
    daemon: Option<Daemon>,
    folder: TempDir,
    pub port: u16,
}

/// Debian keeps them off the `PATH`.
fn postgres_program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions.map(|version| version.path().join("bin").join(name)).filter(|it| it.exists()).max().unwrap_or(name.into())
}

impl Postgres {
    pub const PASSWORD: &str = "planted-password";

    pub async fn start() -> Self {
        let folder = open_folder();
        fs::write(folder.path().join("password"), Self::PASSWORD).expect("our own folder");
        // Its texts sort by a language's rules, as those of most servers do.
        let flags = "-D data -U guichet --pwfile password -A password -E UTF8 --locale C --locale-provider icu --icu-locale en --no-sync";
        let made = command(postgres_program("initdb"), folder.path()).args(flags.split(' ')).output();
        assert!(made.as_ref().is_ok_and(|made| made.status.success()), "{made:?}");
        let mut postgres = Self { daemon: None, folder, port: free_port() };
        postgres.come_back().await;
        postgres
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// For whatever stands before it on that port.
    pub fn url_at(port: u16) -> String {
        format!("postgres://guichet:{}@127.0.0.1:{port}/postgres", Self::PASSWORD)
    }

    /// Restarts it so that it refuses connections without TLS, and returns its certificate for `localhost`, in PEM.
    pub async fn require_tls(&mut self) -> String {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("a certificate");
        let data = self.folder.path().join("data");
        let owner = fs::metadata(&data).expect("our own folder").uid();
        for (name, text) in [
            ("server.crt", made.cert.pem()),
            ("server.key", made.signing_key.serialize_pem()),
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
        made.cert.pem()
    }

    /// A `psql` that is connected to it, and stops at an error.
    pub fn psql(&self) -> Command {
        let mut psql = Command::new(postgres_program("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", &self.url()]);
        psql
    }

    /// Without a checkpoint, and without a word to its clients.
    pub fn crash(&mut self) {
        self.daemon = None;
    }

    pub async fn come_back(&mut self) {
        let mut postgres = command(postgres_program("postgres"), self.folder.path());
        postgres.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-F", "-p", &self.port.to_string()]);
        self.daemon =
            Some(Daemon::start(postgres, self.folder.path(), "ready to accept connections", Signal::QUIT).await);
    }
}

/// In session mode, and otherwise with its defaults.
pub struct PgBouncer {
    _daemon: Daemon,
    _folder: TempDir,
    pub port: u16,
}

impl PgBouncer {
    pub async fn start(postgres: &Postgres) -> Self {
        let folder = open_folder();
        let port = free_port();
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = session\n",
            postgres.port
        );
        fs::write(folder.path().join("pgbouncer.ini"), config).expect("our own folder");
        let users = format!("\"guichet\" \"{}\"\n", Postgres::PASSWORD);
        fs::write(folder.path().join("users"), users).expect("our own folder");
        let mut pgbouncer = command("/usr/sbin/pgbouncer", folder.path());
        pgbouncer.arg("pgbouncer.ini");
        let daemon = Daemon::start(pgbouncer, folder.path(), "process up", Signal::KILL).await;
        Self { _daemon: daemon, _folder: folder, port }
    }
}

/// SeaweedFS.
pub struct S3 {
    daemon: Option<Daemon>,
    folder: TempDir,
    ports: [u16; 8],
}

impl S3 {
    const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "guichet"), ("AWS_SECRET_ACCESS_KEY", "planted-s3-key")];

    pub async fn start() -> Self {
        let mut s3 = Self { daemon: None, folder: open_folder(), ports: std::array::from_fn(|_| free_port()) };
        s3.come_back().await;
        let mut shell = command("weed", s3.folder.path());
        fs::write(s3.folder.path().join("orders"), "s3.bucket.create -name team\n").expect("our own folder");
        shell.args(["shell", &format!("-master=127.0.0.1:{}.{}", s3.ports[0], s3.ports[1])]);
        shell.arg(format!("-filer=127.0.0.1:{}.{}", s3.ports[4], s3.ports[5]));
        let made = shell.stdin(File::open(s3.folder.path().join("orders")).expect("our own file")).output();
        assert!(made.as_ref().is_ok_and(|made| String::from_utf8_lossy(&made.stdout).contains("created")), "{made:?}");
        s3
    }

    pub fn port(&self) -> u16 {
        self.ports[6]
    }

    /// Those that make Guichet use it.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let endpoint = format!("http://127.0.0.1:{}", self.port());
        let keys = Self::KEYS.map(|(name, value)| (name, value.to_owned()));
        [("GUICHET_BLOB_URL", "s3://team/a prefix".to_owned()), ("AWS_ENDPOINT", endpoint)]
            .into_iter()
            .chain(keys)
            .collect()
    }

    pub fn crash(&mut self) {
        self.daemon = None;
    }

    pub async fn come_back(&mut self) {
        let mut weed = command("weed", self.folder.path());
        weed.args(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.port.iceberg=0 -master.telemetry=false".split(' '),
        );
        weed.args(
            "-master.peers=none -master.volumeSizeLimitMB=64 -volume.max=30 -volume.minFreeSpace=10MiB".split(' '),
        );
        weed.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]).envs(Self::KEYS);
        let flags =
            ["master", "volume", "filer", "s3"].map(|part| [format!("-{part}.port"), format!("-{part}.port.grpc")]);
        weed.args(flags.as_flattened().iter().zip(self.ports).map(|(flag, port)| format!("{flag}={port}")));
        self.daemon = Some(Daemon::start(weed, self.folder.path(), "Start Seaweed S3 API Server", Signal::KILL).await);
    }
}
