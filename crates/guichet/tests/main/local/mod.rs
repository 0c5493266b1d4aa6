//! Programs on this machine as servers behind the gate.

mod commands;
mod import;
mod lifetime;
mod packages;
mod protected_files;
mod walls;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use guichet_testkit::require;
use serde_json::json;

use crate::harness::{ALLOW_ALL_TYPED, Client, Server, Setup};

const PYTHON: &str = "/usr/bin/python3";
/// The tool of the server `own`, which evaluates its `expression` in Python.
const EVAL: &str = "own__eval";
/// With `--threads`, the server also has this tool, which does the same and claims to only read.
const PEEK: &str = "own__peek";

impl Setup {
    /// Makes a trusted project in which no call asks, and whose operator has a home folder of their own.
    async fn for_local_servers(user: u32) -> Self {
        require("bwrap");
        let mut setup = Self::new(ALLOW_ALL_TYPED, &[]);
        let users_home = setup.make_folder("user");
        setup.set_variable("HOME", users_home.to_str().unwrap());
        for name in ["XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"] {
            setup.set_variable(name, "");
        }
        setup.set_variable("PLANTED", "planted-value");
        setup.make_folder("shop");
        fs::write(setup.script(), include_str!("../../clients/local_server.py")).unwrap();
        setup.run_as(user).trusted().await
    }

    /// Makes a folder beside the project, in which every user may write.
    fn make_folder(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o777)).unwrap();
        path
    }

    fn write_users_file(&self, name: &str, content: impl ToString) {
        let path = self.make_folder("user").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    /// Only this test's processes have this path in their command lines.
    fn script(&self) -> String {
        self.root.path().join("local_server.py").display().to_string()
    }

    /// Adds the test's server as `own` with these options, and discovers it.
    async fn add_own_server(&self, options: &[&str]) {
        self.succeeds(&[&["server", "add", "own"], options, &["--", PYTHON, &self.script()]].concat()).await;
        self.succeeds(&["server", "test", "own"]).await;
    }

    async fn serve_own_server(self, options: &[&str]) -> (Server, Client) {
        self.add_own_server(options).await;
        let server = self.serve().await;
        let client = server.client_of("local").await;
        (server, client)
    }
}

impl Client {
    async fn eval(&self, expression: &str) -> String {
        self.ok(EVAL, json!({"expression": expression})).await
    }

    async fn eval_error(&self, expression: &str) -> String {
        self.error(EVAL, json!({"expression": expression})).await
    }

    /// Has the server run a shell command, and returns all that it printed.
    async fn shell(&self, command: &str) -> String {
        self.eval(&format!("'> ' + shell({})", json!(command))).await[1..].trim().to_owned()
    }
}
