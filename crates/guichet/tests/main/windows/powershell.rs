//! `guichet powershell` with PowerShell for Windows.

use std::{fs, path::Path};

use serde_json::json;

use crate::harness::{Setup, has, wine::PREFIX};

/// This is the PowerShell server's own example, but for the port, which must be a free one.
const EXAMPLE_SETTINGS: &str = r#"{
  "Port": 0,
  "Host": "localhost",
  "MaxConcurrentRequests": 10,
  "TimeoutSeconds": 300,
  "LogLevel": "INFO",
  "AllowedPaths": ["C:\\Scripts\\", "C:\\Users\\%USERNAME%\\Documents\\"],
  "Security": {
    "EnableScriptValidation": false,
    "BlockDangerousCommands": false,
    "RestrictedCommands": ["Remove-Item -Path C:\\Windows\\*", "Format-Volume"]
  }
}"#;

#[tokio::test]
async fn the_example_settings_work_with_their_drive_and_their_variable() {
    fs::create_dir_all(Path::new(PREFIX).join("drive_c/Scripts")).unwrap();
    let setup = Setup::new("", &[]).under_wine();
    setup.write("settings.json", EXAMPLE_SETTINGS);
    let server = setup.serve_windows_powershell(&["-ConfigFile", "settings.json"]).await;
    let (client, _forwarder) = server.windows_client();
    let (is_error, user) = client.run_script(json!({"script": "\"<$env:USERNAME>\""})).await;
    assert!(!is_error, "{user}");
    let user = user
        .lines()
        .find_map(|line| line.trim().strip_prefix('<')?.strip_suffix('>').filter(|name| !name.contains("untrusted")));
    let documents = format!(r"C:\Users\{}\Documents", user.unwrap());
    for folder in [r"C:\Scripts", r"c:\SCRIPTS\", &documents] {
        let (is_error, reply) =
            client.run_script(json!({"script": "$IsWindows; $PWD.Path", "workingDirectory": folder})).await;
        assert!(!is_error, "{reply}");
        has(&reply, "True");
        has(reply.to_lowercase(), folder.trim_end_matches('\\').to_lowercase());
    }
    for folder in [r"C:\Windows", r"C:\Scripts\..\Windows", r"\\?\C:\Windows"] {
        has(client.run_script(json!({"script": "1", "workingDirectory": folder})).await.1, "AllowedPaths");
    }
    has(client.run_script(json!({"script": "Format-Volume"})).await.1, "Format-Volume");
    has(client.run_script(json!({"script": "Start-Sleep 60", "timeoutSeconds": 1})).await.1, "time limit of 1 s");
}
