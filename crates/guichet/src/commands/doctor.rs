//! `guichet doctor` checks that this machine has what Guichet needs.

use anyhow::{anyhow, ensure};
use guichet_admin::diagnostics::{self, Finding, ProgramChecker, ProgramFindings};
use guichet_config::Home;
use guichet_core::text::count;

use super::{CommandContext, check::check_files};
use crate::{control::client, terminal::print_line};

pub(crate) async fn run(context: &CommandContext) -> anyhow::Result<()> {
    let home = &context.home;
    let files = describe_files(context).await;
    let server = describe_server(home).await;
    let checker = ProgramChecker::new(home).await?;
    let ProgramFindings { sandbox, powershell } = check_programs(context, &checker)
        .await
        .unwrap_or_else(|error| ProgramFindings { sandbox: Err(anyhow!("{error:#}")), powershell: Err(error) });
    let findings = [
        ("Home", Ok(home.path.display().to_string())),
        ("Store", diagnostics::check_store(home).await),
        ("Files", files),
        ("Chromium", checker.check_chromium().await),
        ("Sandbox", sandbox),
        ("PowerShell", powershell),
        ("Server", Ok(server)),
    ];
    for (subject, finding) in &findings {
        print_finding(subject, finding)?;
    }
    let failures = findings.iter().filter(|(_, finding)| finding.is_err()).count();
    ensure!(failures == 0, "{} failed.", count(failures as u64, "check"));
    Ok(())
}

async fn describe_files(context: &CommandContext) -> Finding {
    let summary = check_files(context).await?;
    Ok(summary.warnings.iter().fold(summary.value, |text, warning| format!("{text}\nWarning: {warning}")))
}

async fn describe_server(home: &Home) -> String {
    match client::status(home).await {
        Some(status) => format!("Running at {} (process {}).", status.url, status.process_id),
        None => "Not running.".to_owned(),
    }
}

async fn check_programs(context: &CommandContext, checker: &ProgramChecker<'_>) -> anyhow::Result<ProgramFindings> {
    checker.check_sandbox_and_powershell(context.folder_to_read().await?).await
}

/// Every line of the finding stands in the third column.
fn print_finding(subject: &str, finding: &Finding) -> anyhow::Result<()> {
    let (mark, text) = match finding {
        Ok(text) => ("ok", text.clone()),
        Err(error) => ("FAIL", format!("{error:#}")),
    };
    let columns = format!("{mark:5} {subject:11} ");
    let indent = " ".repeat(columns.len());
    print_line(format_args!("{columns}{}", text.replace('\n', &format!("\n{indent}"))))
}
