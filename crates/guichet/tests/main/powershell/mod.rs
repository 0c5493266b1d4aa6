//! Real `pwsh`, under `serve` and behind `guichet powershell`.

mod scripts;
mod server;
mod settings;

use serde_json::{Value, json};

use crate::harness::{Client, Server, Setup, text};

/// Starts `guichet powershell` with that `settings.json`.
async fn serve_standalone(setup: Setup, settings: Value) -> Server {
    setup.write("settings.json", settings.to_string());
    setup.serve_powershell(&["-Port", "0", "-ConfigFile", "settings.json"]).await
}

impl Client {
    async fn pwsh(&self, script: &str) -> Value {
        self.run_program("run_powershell", json!({"script": script})).await
    }

    /// Runs a script that must succeed, and returns its output.
    async fn pwsh_output(&self, script: &str) -> String {
        let ran = self.pwsh(script).await;
        assert_eq!(ran["failed"], false, "{script}: {ran}");
        text(&ran["output"]).to_owned()
    }

    /// Calls `run-script`, and returns whether that is an error, and the text of all its blocks.
    pub(crate) async fn run_script(&self, arguments: Value) -> (bool, String) {
        let result = self.call("run-script", arguments).await;
        let blocks = result["content"].as_array().unwrap().iter().map(|block| text(&block["text"]));
        (result["isError"] == true, Vec::from_iter(blocks).join("\n"))
    }
}
