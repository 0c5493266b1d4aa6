//! Spells a request for approval for a terminal, so that nothing in it can pass for Guichet's own words.

use guichet_admin::approvals::{ApprovalRequest, ApprovalScope};
use guichet_core::{
    policy::flow::{Explanation, FlaggedValue, list_sites},
    spec::Arguments,
    text::visible,
};
use guichet_os::terminal::columns;

pub(super) const NO_LONGER_WAITING: &str =
    "  The agent has stopped waiting. An answer is kept five minutes for its retry. Enter alone puts it off.";
/// Each line of an argument that has several begins with this.
const QUOTE_MARGIN: &str = "             | ";
/// The rest of a line that is wider than the terminal begins with this.
const WRAP_MARGIN: &str = "             : ";

/// Spells everything about a request, with nothing shortened and every hidden character shown.
pub(crate) fn describe_request(request: &ApprovalRequest) -> String {
    let ApprovalRequest { id, agent, project, conversation, tool, .. } = request;
    let mut lines = vec![
        format!("Request {id}: {agent} wants to call {tool}"),
        format!("  from       project {project}, conversation {conversation}"),
    ];
    lines.extend(subject_lines(request));
    lines.extend(argument_lines(&request.arguments));
    lines.extend(explanation_lines(request));
    if !request.waiting {
        lines.push(NO_LONGER_WAITING.to_owned());
    }
    Vec::from_iter(lines.iter().map(|line| wrap(&visible(line), columns()))).join("\n")
}

/// Says for whom the call is made, and what it acts on.
fn subject_lines(request: &ApprovalRequest) -> Vec<String> {
    let site = request.site.as_ref().map(ToString::to_string);
    let mut lines = Vec::new();
    if let Some(user) = &request.user {
        lines.push(format!("  for        {user}"));
    }
    if let Some(place) = request.page.as_ref().or(site.as_ref()) {
        lines.push(format!("  on         {place}"));
    }
    if let (Some(page), Some(site)) = (&request.page, &site)
        && !format!("{page}/").starts_with(&format!("{site}/"))
    {
        lines.push(format!("  in a frame {site}"));
    }
    if let Some(target) = &request.target {
        lines.push(format!("  target     {target}"));
    }
    if let Some(operation) = &request.operation {
        lines.push(format!("  operation  {operation}"));
    }
    lines
}

fn argument_lines(arguments: &Arguments) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, (name, value)) in arguments.iter().enumerate() {
        let label = if index == 0 { "arguments" } else { "" };
        match value.as_str() {
            // A script is read as it was written. The margin keeps its lines from passing for ours.
            Some(text) if text.contains('\n') => {
                lines.push(format!("  {label:10} {name} ="));
                for line in text.replace("\r\n", "␍\n").split('\n') {
                    lines.push(format!("{QUOTE_MARGIN}{}", line.replace('\t', "⇥   ")));
                }
            }
            _ => lines.push(format!("  {label:10} {name} = {value}")),
        }
    }
    lines
}

fn explanation_lines(request: &ApprovalRequest) -> Vec<String> {
    let Explanation { reason, flagged, sites, session_flow } = &request.explanation;
    let mut lines = Vec::new();
    if let Some(sites) = sites {
        lines.push(format!("  may reach  {}", list_sites(sites)));
    }
    lines.push(format!("  why        {reason}"));
    for FlaggedValue { value, note } in flagged {
        lines.push(format!("  look at    {value}: {note}"));
    }
    if let Some(flow) = session_flow
        && request.widest > ApprovalScope::Once
    {
        lines.push(format!("  note       An answer for the session allows {flow}."));
    }
    if let Some(warning) = &request.warning {
        lines.push(format!("  WARNING    {warning}"));
    }
    lines
}

/// Left to the terminal, a long line would go on at the left edge, where it could pass for one of ours.
fn wrap(line: &str, columns: Option<usize>) -> String {
    let mut text = String::new();
    let mut used = 0;
    for character in line.chars() {
        let width = if character.is_ascii() { 1 } else { 2 };
        if columns.is_some_and(|columns| used + width > columns) {
            text.push('\n');
            text += WRAP_MARGIN;
            used = WRAP_MARGIN.len();
        }
        text.push(character);
        used += width;
    }
    text
}

pub(super) fn question(request: &ApprovalRequest) -> String {
    let choices = match request.widest {
        ApprovalScope::Once => "yes",
        ApprovalScope::Session => "once, [s] for this session",
        ApprovalScope::ConfirmSends | ApprovalScope::Always | ApprovalScope::Site => {
            "once, [s] for this session, [c] this site, confirming what is sent, [always] the same for good, \
             [a] all ordinary actions on this site"
        }
    };
    // Long arguments may have pushed the heading off the screen, so the tool is named again.
    format!("Allow {}? [y] {choices}, [n] deny, then Enter: ", request.tool)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_line_goes_on_behind_a_margin() {
        assert_eq!(wrap("Request 1: a wants to", Some(18)), "Request 1: a wants\n             :  to");
    }

    #[test]
    fn the_lines_of_a_script_stand_behind_a_margin() {
        let arguments = json!({"script": "a\n\tb", "limit": 1});
        assert_eq!(
            argument_lines(arguments.as_object().unwrap()),
            ["  arguments  script =", "             | a", "             | ⇥   b", "             limit = 1"]
        );
    }
}
