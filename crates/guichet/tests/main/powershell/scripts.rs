//! `run_powershell`, in the sandbox and on the host.

use futures::future::join_all;
use guichet_testkit::{Site, eventually, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Server, Setup, has, is_running, lacks, programs::GRANT_PROGRAMS, root_and_ordinary_user, text};

const MODES: [&str; 2] = ["sandbox", "host"];
/// Tells one worker from another, which a process id in a sandbox does not.
const WORKER: &str = "(Get-Process -Id $PID).StartTime.Ticks";

async fn serve_in_mode(mode: &str, more: &str) -> Server {
    Setup::for_programs(&format!("[servers.powershell]\nmode = '{mode}'\n{more}")).serve().await
}

#[tokio::test]
async fn all_that_a_script_writes_comes_back() {
    let server = serve_in_mode("sandbox", "").await;
    let client = server.client();
    for (script, output) in [
        ("0", "0"),
        ("$false", "False"),
        ("$null", ""),
        ("'é 日本'; Write-Host b; 'c' | Out-Host; [Console]::WriteLine('d')", "é 日本\nb\nc\nd"),
        ("Write-Host a -NoNewline; Write-Host b; 'c' | Out-Default", "ab\nc"),
        ("bash -c 'echo ready 2>/dev/null >&4'; 'on'", "on"),
        ("1..300 | % { [pscustomobject]@{A = 1; B = 2} } | Format-Table", &format!("A B\n- -{}", "\n1 2".repeat(300))),
        ("function f { Write-Host a; 2 }; $got = f; $got + 1", "a\n3"),
        ("[pscustomobject]@{Name = 'tea'}; exit", "Name\n----\ntea"),
        ("'x' * 200", &"x".repeat(200)),
        ("bash -c 'echo native; exit 1'; 'on'", "native\non"),
        ("Write-Verbose v -Verbose; Write-Progress p; Get-Item /none -ErrorAction SilentlyContinue", ""),
    ] {
        assert_eq!(client.pwsh_output(script).await, output, "{script}");
    }
}

#[tokio::test]
async fn a_scripts_errors_and_warnings_come_back() {
    let server = serve_in_mode("sandbox", "").await;
    let client = server.client();
    for (script, output, error, code) in [
        ("[pscustomobject]@{A = 1}\nthrow 'no'", "A\n-\n1", "Line 2: no", None),
        ("Write-Error bad; 1", "1", "bad", None),
        ("1; exit 3", "1", "exit code 3", Some(3)),
        ("bash -c 'echo oh >&2'", "", "oh", Some(0)),
        ("1\nif (", "", "Line 2: Missing", None),
        ("Read-Host", "", "interaction", None),
        ("[Environment]::Exit(4)", "", "PowerShell ended", Some(4)),
    ] {
        let ran = client.pwsh(script).await;
        assert_eq!(json!([ran["failed"], ran["output"], ran["exit_code"]]), json!([true, output, code]), "{ran}");
        has(text(&ran["errors"][0]), error);
    }
    has(text(&client.pwsh("1..300 | % { Write-Error ('e' * 999) }; throw 'the cause'").await["said"]), "the cause");
    let ran = client.pwsh("Write-Warning careful").await;
    assert_eq!(json!([ran["failed"], ran["warnings"]]), json!([false, ["careful"]]));
}

#[tokio::test]
async fn parameters_arrive_with_their_types() {
    let server = serve_in_mode("sandbox", "").await;
    let client = server.client();

    let script = "param($Day, $Table, $List, $One, [switch] $On) $Day.GetType().Name; $Table.GetType().Name; $Table.A + 1; $List.Count; $One.Count; $On.IsPresent";
    let parameters = json!({"day": "2026-01-02T03:04:05Z", "Table": {"a": 1}, "List": [[1], null], "One": ["a'; throw #"], "On": true});
    let ran = client
        .run_program("run-script", json!({"script": script, "parameters": parameters, "timeoutSeconds": 9}))
        .await;
    assert_eq!(ran["said"], "String\nHashtable\n2\n2\n1\nTrue");
}

#[tokio::test]
async fn nothing_of_a_script_reaches_the_next_and_no_worker_serves_two_conversations() {
    let look = "$v; $global:g; Get-Command f -ErrorAction Ignore; $env:NEW; $env:PATH; \"$PWD\"; [Environment]::CurrentDirectory
                $ErrorActionPreference; [bool] ('Added' -as [type]); [bool] ('Own' -as [type]); (Get-Culture).Name; (Get-Variable PSSt*).Value.Progress.View";
    for mode in MODES {
        // With one worker at most, the next call is sure to meet the same worker.
        let setup = Setup::for_programs(&format!("[servers.powershell]\nmode = '{mode}'\nsettings = 'one.json'"));
        setup.write("one.json", r#"{"MaxConcurrentRequests": 1}"#);
        let server = setup.serve().await;
        let client = server.client();
        let fresh = client.pwsh_output(look).await;
        let worker = client.pwsh_output(WORKER).await;
        let change = "$v = 1; $global:g = 1; function global:f {}; $env:NEW = 1; $env:PATH = ''; Set-Location /usr
                      [IO.Directory]::SetCurrentDirectory('/usr'); $global:ErrorActionPreference = 'Stop'";
        client.pwsh_output(change).await;
        assert_eq!((client.pwsh_output(look).await, client.pwsh_output(WORKER).await), (fresh.clone(), worker.clone()));
        assert_ne!(client.in_conversation("other").pwsh_output(WORKER).await, worker);
        for lasting in [
            "Add-Type 'public class Added {}'",
            "class Own {}",
            "[cultureinfo]::DefaultThreadCurrentCulture = 'fr-FR'",
            "$PSStyle.Progress.View = 'Classic'",
        ] {
            client.pwsh_output(lasting).await;
            assert_eq!(client.pwsh_output(look).await, fresh, "{lasting}");
        }
    }
}

#[tokio::test]
async fn a_time_out_stops_a_blocked_call_and_a_grandchild_and_keeps_the_output() {
    for mode in MODES {
        let server = serve_in_mode(mode, "").await;
        let mark = format!("300.{}5", server.port);
        let script = format!(
            "[pscustomobject]@{{So = 'far'}}; bash -c '(setsid sleep {mark} &>/dev/null &)'; [Threading.Thread]::Sleep(300000)"
        );
        server.client().pwsh_output("1").await;
        let ran = server.client().run_program("run_powershell", json!({"script": script, "timeout_seconds": 3})).await;
        assert_eq!(json!([ran["output"], ran["limit"], ran["failed"]]), json!(["So\n--\nfar", "time", true]));
        assert!(!is_running(&mark));
        let ran = server
            .client()
            .run_program("run_powershell", json!({"script": "while ($true) { 'x' * 999 }", "timeout_seconds": 1}))
            .await;
        assert_eq!((text(&ran["output"]).len(), &ran["cut"]), (256 << 10, &json!(true)));
        assert_eq!(server.client().pwsh_output("'next'").await, "next");
    }
}

#[tokio::test]
async fn a_script_in_the_sandbox_has_the_workspace_and_the_allowed_paths_and_no_more() {
    let site = Site::http().await;
    for user in root_and_ordinary_user() {
        let setup = Setup::for_programs(
            "[servers.workspace]\nmemory_mb = 400\nquota_mb = 1\n[servers.powershell]\nsettings = 'settings.json'",
        );
        let project = setup.project.display().to_string();
        let above = setup.root.path().display().to_string();
        setup.write("../lent/a.txt", "lent");
        setup.write("settings.json", json!({"AllowedPaths": [above]}).to_string());
        let server = setup.run_as(user).serve().await;
        let client = server.client_of("local").await;
        client.send("PUT", "/files/uploads/a.csv", "price\n20\n22").await;
        let ran = client.pwsh("(Import-Csv uploads/a.csv | Measure-Object price -Sum).Sum > outputs/sum").await;
        assert_eq!(ran["said"], "[saved] outputs/sum");
        for (folder, script, output) in
            [("outputs", "Get-Content sum", "42"), (&format!("{above}/lent"), "Get-Content a.txt", "lent")]
        {
            assert_eq!(
                client.run_program("run_powershell", json!({"script": script, "working_directory": folder})).await["said"],
                output
            );
        }
        assert_eq!(client.pwsh_output(&format!("Get-ChildItem {project}, {above}/home; $env:GUICHET_HOME")).await, "");
        for script in [
            "1 > uploads/a.csv".to_owned(),
            format!("1 > {above}/lent/a.txt"),
            format!("Invoke-WebRequest {}", site.url_on("127.0.0.1", "/")),
        ] {
            assert_eq!(client.pwsh(&script).await["failed"], true);
        }
        has(client.error("run_powershell", json!({"script": "1", "working_directory": "/usr"})).await, "AllowedPaths");
        has(
            client.error("run_powershell", json!({"script": "1", "working_directory": "work/none"})).await,
            "does not exist",
        );
        assert_eq!(client.pwsh("$held = foreach ($n in 1..30) { 'x' * (20MB + $n) }").await["limit"], "memory");
        let ran = client.pwsh("'so far'; 1..3 | % { 'x' * 400KB > work/$_ }; Start-Sleep 30").await;
        assert_eq!(json!([ran["limit"], ran["output"]]), json!(["disk", "so far"]));
        let mark = format!("300.{}6", server.port);
        client.pwsh_output(&format!("Start-Process sleep {mark}")).await;
        assert!(!is_running(&mark));
    }
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn scripts_run_side_by_side() {
    let server = serve_in_mode("sandbox", "").await;
    let meet =
        |number| format!("1 > work/{number}; while (@(Get-ChildItem work).Count -lt 3) {{ Start-Sleep 0.02 }}; 'met'");
    assert_eq!(join_all((0..3).map(async |number| server.client().pwsh_output(&meet(number)).await)).await, ["met"; 3]);
}

#[tokio::test]
async fn a_worker_goes_when_it_is_idle_and_with_guichet() {
    let is_alive = |id: &str| std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
    let server = serve_in_mode("host", "idle_seconds = 2").await;
    lacks(server.client().pwsh_output("Get-ChildItem env:").await, "GUICHET_");
    let id = server.client().pwsh_output("$PID").await;
    assert!(is_alive(&id));
    wait_until("the idle worker to end", async || !is_alive(&id)).await;
    for signal in [Signal::TERM, Signal::KILL] {
        let mut server = serve_in_mode("host", "").await;
        let id = server.client().pwsh_output("$PID").await;
        server.process.stop(signal);
        wait_until("the worker to end", async || !is_alive(&id)).await;
    }
}

#[tokio::test]
async fn a_worker_that_is_killed_costs_its_own_script_alone() {
    let server = serve_in_mode("host", "").await;
    let client = server.client();
    let file = server.project.join("id");
    let kill = async {
        let id = eventually("the script", async || std::fs::read_to_string(&file).ok()?.trim().parse().ok()).await;
        kill_process(Pid::from_raw(id).unwrap(), Signal::KILL).unwrap();
    };
    let script = format!("$PID > '{}'; Start-Sleep 100", file.display());
    let ran = tokio::join!(client.pwsh(&script), kill).0;
    assert_eq!(ran["failed"], true);
    has(ran.to_string(), "PowerShell ended");
    assert_eq!(client.pwsh_output("1 + 1").await, "2");
}

#[tokio::test]
async fn a_rule_holds_under_either_name_and_spelling() {
    let rule = "[[rules]]\ntool = 'run-script'\nargs = { working_directory = 'outputs' }\ndecision = 'deny'\n";
    let server = Setup::new(&format!("{}{rule}", GRANT_PROGRAMS), &[]).serve().await;
    lacks(server.succeeds(&["check"]).await, "Warning");
    for tool in ["run-script", "run_powershell"] {
        has(server.client().error(tool, json!({"script": "1", "workingDirectory": "outputs"})).await, "A rule");
    }
}
