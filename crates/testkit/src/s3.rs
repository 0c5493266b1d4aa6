//! A real S3 server, SeaweedFS, which a test can take away and bring back.

use std::fs::{self, File};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{
    daemon::{Daemon, free_port, unprivileged_command, world_writable_folder},
    needs::require,
};

const CREDENTIALS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "guichet"), ("AWS_SECRET_ACCESS_KEY", "planted-s3-key")];

/// The ports of one part of SeaweedFS.
#[derive(Clone, Copy)]
struct Ports {
    http: u16,
    grpc: u16,
}

impl Ports {
    fn free() -> Self {
        Self { http: free_port(), grpc: free_port() }
    }

    /// Spells the address as `weed shell` takes it.
    fn address(self) -> String {
        format!("127.0.0.1:{}.{}", self.http, self.grpc)
    }
}

pub struct S3 {
    daemon: Option<Daemon>,
    folder: TempDir,
    master: Ports,
    volume: Ports,
    filer: Ports,
    gateway: Ports,
}

impl S3 {
    pub async fn start() -> Self {
        require("weed");
        let mut s3 = Self {
            daemon: None,
            folder: world_writable_folder(),
            master: Ports::free(),
            volume: Ports::free(),
            filer: Ports::free(),
            gateway: Ports::free(),
        };
        s3.come_back().await;
        s3.create_bucket();
        s3
    }

    fn create_bucket(&self) {
        let script = self.folder.path().join("script");
        fs::write(&script, "s3.bucket.create -name team\n").expect("our own folder");
        let mut shell = unprivileged_command("weed", self.folder.path());
        shell.arg("shell");
        shell.arg(format!("-master={}", self.master.address()));
        shell.arg(format!("-filer={}", self.filer.address()));
        let output = shell.stdin(File::open(script).expect("our own file")).output().expect("setpriv");
        assert!(String::from_utf8_lossy(&output.stdout).contains("created"), "{output:?}");
    }

    pub fn port(&self) -> u16 {
        self.gateway.http
    }

    /// Returns the environment variables that make Guichet keep its blobs here.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("GUICHET_BLOB_URL", "s3://team/a prefix".to_owned()),
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port())),
        ];
        variables.extend(CREDENTIALS.map(|(name, value)| (name, value.to_owned())));
        variables
    }

    pub fn crash(&mut self) {
        self.daemon = None;
    }

    pub async fn come_back(&mut self) {
        let mut weed = unprivileged_command("weed", self.folder.path());
        weed.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0"]);
        weed.args(["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"]);
        weed.args(["-volume.max=30", "-volume.minFreeSpace=10MiB"]);
        weed.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        weed.envs(CREDENTIALS);
        let parts = [("master", self.master), ("volume", self.volume), ("filer", self.filer), ("s3", self.gateway)];
        for (part, ports) in parts {
            weed.arg(format!("-{part}.port={}", ports.http));
            weed.arg(format!("-{part}.port.grpc={}", ports.grpc));
        }
        self.daemon = Some(Daemon::start(weed, self.folder.path(), "Start Seaweed S3 API Server", Signal::KILL).await);
    }
}
