//! `run_python` and `run_command`. Each wall and limit is tried from inside, with Guichet as root and as another user.

mod grants;
mod limits;
mod saving;
mod walls;

use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, Client, Place, Server, text};

pub(crate) const GRANTED: &str = "[agents.local]\nfence = false\n[agents.local.grants]\nworkspace = {}\npowershell = {}\nbrowser = {}\nscript = {}\n";
const NOBODY: u32 = 65534;

/// Root and an ordinary user. For whoever is not root, the first takes sudo.
pub(crate) fn users() -> [u32; 2] {
    [0, Some(rustix::process::getuid().as_raw()).filter(|own| *own != 0).unwrap_or(NOBODY)]
}

pub(crate) fn place(settings: &str) -> Place {
    Place::new(&format!("{GRANTED}{ALLOW_ALL}{settings}"), &[])
}

async fn served(user: u32, limits: &str) -> (Server, Client) {
    let server = place(&format!("[servers.workspace]\n{limits}")).run_by(user).serve().await;
    let client = server.client_of("local").await;
    (server, client)
}

impl Client {
    /// The typed result, with the text under `said`, whether or not the run failed.
    pub(crate) async fn ran(&self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call(tool, arguments).await;
        let mut ran = result["structuredContent"].take();
        assert!(ran.is_object(), "{result}");
        (ran["said"], ran["failed"]) = (result["content"][0]["text"].take(), result["isError"].take());
        ran
    }

    async fn bash(&self, command: &str) -> Value {
        self.ran("run_command", json!({"command": command})).await
    }

    async fn python(&self, code: &str) -> Value {
        self.ran("run_python", json!({"code": code})).await
    }

    /// What a command that succeeds prints.
    async fn prints(&self, command: &str) -> String {
        let ran = self.bash(command).await;
        assert_eq!(ran["failed"], false, "{command}: {ran}");
        text(&ran["stdout"]).trim_end().to_owned()
    }
}
