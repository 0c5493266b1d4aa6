//! `settings.json`: every key is read as people write it, and is enforced.

use guichet_testkit::wait_until;
use serde_json::json;

use super::serve_standalone;
use crate::harness::{Setup, has, lacks};

#[tokio::test]
async fn a_file_from_windows_loads_and_overrides_the_flags() {
    let setup = Setup::new("", &[]);
    let file = r#"{"PORT": "0", "host": "localhost", "MaxConcurrentRequests": 10, "TimeoutSeconds": 1, "LogLevel": "Warning",
        // Both are skipped.
        "AllowedPaths": ["C:\\Tools\\", "D:\\Users\\%USERNAME%\\"],
        "Security": {"EnableScriptValidation": false, "BlockDangerousCommands": false, "RestrictedCommands": ["Get-Date"]}}"#;
    let saved = format!("\u{feff}{}", file.replace('\n', "\r\n"));
    setup.write("settings.json", Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes)));
    let server =
        setup.serve_powershell(&["-Port", "1", "-ServerHost", "none.invalid", "-configfile", "settings.json"]).await;
    let client = server.client();
    assert!(!client.run_script(json!({"script": "Get-Date", "timeoutSeconds": 30})).await.0);
    has(client.run_script(json!({"script": "Start-Sleep 30"})).await.1, "time limit of 1 s");
    has(client.run_script(json!({"script": "1", "workingDirectory": "/usr"})).await.1, "AllowedPaths");
    let log = server.await_log("line 3: The path C:\\Tools\\ is skipped").await;
    lacks(log, "A script ended");
}

#[tokio::test]
async fn a_missing_or_mistyped_file_is_named() {
    let setup = Setup::new("", &[]).trusted().await;
    let words = ["powershell", "-Port", "0", "-ConfigFile", "settings.json"];
    has(setup.fails(&words).await, "settings.json does not exist");
    for (file, error) in [
        (
            "{\n\"Security\": {\"BlockDangerous\": true}}",
            "line 2: \"BlockDangerous\" is not a known key. Did you mean \"BlockDangerousCommands\"?",
        ),
        (r#"{"MaxConcurrentRequests": 0}"#, "from 1 to 1000"),
        (r#"{"AllowedOrigins": ["*"]}"#, "a list of origins"),
        ("[]", "must be an object"),
        ("", "It is empty"),
    ] {
        setup.write("settings.json", file);
        has(setup.fails(&words).await, error);
    }
}

#[tokio::test]
async fn a_working_directory_must_lie_in_an_allowed_path_once_links_are_followed() {
    let mut setup = Setup::new("", &[]);
    setup.write("allowed/in/a", "");
    setup.write("allowed-too/a", "");
    std::os::unix::fs::symlink("/usr", setup.project.join("allowed/out")).unwrap();
    setup.variables.push(("BASE", setup.project.display().to_string()));
    let server = serve_standalone(setup, json!({"AllowedPaths": ["%BASE%/allowed/", "%UNSET%/"]})).await;
    for (folder, is_refused) in
        [("allowed/in", false), ("allowed-too", true), ("allowed/out", true), ("allowed/..", true)]
    {
        let arguments = json!({"script": "1", "workingDirectory": server.project.join(folder)});
        let (is_error, reply) = server.client().run_script(arguments).await;
        assert_eq!((is_error, reply.contains("AllowedPaths")), (is_refused, is_refused), "{folder}: {reply}");
    }
}

#[tokio::test]
async fn further_scripts_wait_within_their_time_out() {
    let server = serve_standalone(Setup::new("", &[]), json!({"MaxConcurrentRequests": 1})).await;
    let client = server.client();
    let first = client.run_script(json!({"script": "1 > began; while (-not (Test-Path go)) { Start-Sleep 0.02 }"}));
    let others = async {
        wait_until("the first", async || server.project.join("began").exists()).await;
        has(client.run_script(json!({"script": "1", "timeoutSeconds": 1})).await.1, "limit of 1 at once");
        tokio::join!(client.run_script(json!({"script": "1"})), async { server.write("go", "") }).0
    };
    let (first, last) = tokio::join!(first, others);
    assert!(!first.0 && !last.0);
}

#[tokio::test]
async fn restricted_commands_are_refused_as_written_and_then_also_as_built() {
    let setup = Setup::for_programs("[servers.powershell]\nsettings = 'settings.json'");
    let restricted = ["Get-Date", "Remove-Item -Path /workspace/outputs/*", "Get-ChildItem -Recurse", "Format-Volume"];
    let settings = |key: &str| json!({"Security": {key: true, "RestrictedCommands": restricted}}).to_string();
    setup.write("settings.json", settings("EnableScriptValidation"));
    let server = setup.serve().await;
    let client = server.client();
    let refusal = async |script: &str| client.error("run_powershell", json!({"script": script})).await;
    let harmless = "'Get-Date' # Format-Volume\n1 > work/a; 1 > work/b; Remove-Item work/a; Get-ChildItem work | Remove-Item; (Get-ChildItem work).Count";
    let written = [
        "get-date",
        "Microsoft.PowerShell.Utility\\Get-Date",
        "if ($false) { Format-Volume }",
        "\"$(& 'Get-Date')\"",
        "ri outputs/kept",
        "Remove-Item -Lit:'/workspace/work/../outputs/kept'",
        "gci -rec",
    ];
    let built = [
        "$name = 'Get-' + 'Date'; & $name",
        "iex ('Get-' + 'Date')",
        "Set-Alias now Get-Date; now",
        "$path = 'outputs/kept'; Remove-Item $path",
        "Get-Item outputs/kept | Remove-Item",
        "$all = @{Recurse = $true}; Get-ChildItem @all",
        "Set-ExecutionPolicy Bypass",
    ];
    client.pwsh_output("1 > outputs/kept").await;
    for _ in 0..2 {
        assert_eq!(client.pwsh_output(harmless).await, "Get-Date\n0");
        has(refusal("1 > work/ran\nif (").await, "does not parse. Line 2");
        for script in written {
            has(refusal(&format!("1 > work/ran; {script}")).await, "did not run. It calls a restricted command");
        }
        if server.read("settings.json").contains("Validation") {
            client.pwsh_output(built[0]).await;
        }
        server.write("settings.json", settings("BlockDangerousCommands"));
        server.succeeds(&["server", "list"]).await;
    }
    for script in built {
        has(refusal(script).await, "restricted command");
    }
    assert_eq!(client.pwsh_output("Test-Path outputs/kept, work/ran").await, "True\nFalse");
}

#[tokio::test]
async fn a_command_that_is_watched_does_what_it_otherwise_would() {
    let server = serve_standalone(Setup::new("", &[]), json!({"Security": {"BlockDangerousCommands": true}})).await;
    let script = "1 > a; 1 > b; 1 > c; 1 > d
        function Clean { [CmdletBinding(SupportsShouldProcess)] param($Path) Remove-Item $Path }
        Clean a -WhatIf
        Remove-Item ('.' + '/' + 'b') -Confirm:$false -Recurse:$false
        Get-Item c | Remove-Item; rm d
        Remove-Item none -ErrorAction SilentlyContinue -ErrorVariable seen
        $ErrorActionPreference = 'Stop'
        try { Remove-Item none; 'went on' } catch { 'stopped' }
        \"$($seen.Count) $(Test-Path a, b, c, d)\"";
    let output = "Output:\n```powershell\nstopped\n1 True False False False\n```";
    assert_eq!(server.client().run_script(json!({"script": script})).await, (false, output.to_owned()));
}
