//! Words the parts that the results of commands and of PowerShell scripts have in common.

const MAX_LISTED_FILES: usize = 20;
/// Only the start of a long result is shown, so output of more bytes than this comes after the other sections.
const MAX_LEADING_OUTPUT_BYTES: usize = 4000;

/// Makes a result's text from a program's output, its other `sections` such as errors, and the files that it saved.
/// `output_bytes` is the length of the output before it was trimmed.
pub(crate) fn format_result(output: &str, output_bytes: usize, mut sections: Vec<String>, saved: &[String]) -> String {
    if !saved.is_empty() {
        sections.push(format_saved_files(saved));
    }
    if !output.is_empty() {
        let place = if output_bytes > MAX_LEADING_OUTPUT_BYTES { sections.len() } else { 0 };
        sections.insert(place, output.to_owned());
    }
    if sections.is_empty() { "It printed nothing.".to_owned() } else { sections.join("\n") }
}

fn format_saved_files(saved: &[String]) -> String {
    let (listed, others) = saved.split_at(saved.len().min(MAX_LISTED_FILES));
    match others.len() {
        0 => format!("[saved] {}", listed.join(", ")),
        count => format!("[saved] {} and {count} more", listed.join(", ")),
    }
}

/// Says, in our own words, what the agent should know of its files.
pub(crate) fn advise_on_files(undone_changes: usize, errors: &str) -> Option<String> {
    if undone_changes > 0 {
        Some(format!("To fit the workspace, {undone_changes} of its changes were undone. The rest is saved."))
    } else if errors.contains("Read-only file system") {
        Some("Only work/, outputs/ and /tmp can be written.".to_owned())
    } else {
        None
    }
}

pub(crate) fn join_advice(sentences: &[String]) -> Option<String> {
    if sentences.is_empty() { None } else { Some(sentences.join(" ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_with_errors(output: &str) -> String {
        format_result(output, output.len(), vec!["[stderr]\noops".to_owned()], &["work/a".to_owned()])
    }

    #[test]
    fn short_output_comes_first() {
        assert_eq!(format_with_errors("hi"), "hi\n[stderr]\noops\n[saved] work/a");
    }

    #[test]
    fn long_output_comes_last() {
        let output = "x".repeat(MAX_LEADING_OUTPUT_BYTES + 1);
        assert_eq!(format_with_errors(&output), format!("[stderr]\noops\n[saved] work/a\n{output}"));
    }

    #[test]
    fn a_silent_program_is_said_to_be_so() {
        assert_eq!(format_result("", 0, Vec::new(), &[]), "It printed nothing.");
    }

    #[test]
    fn a_long_list_of_files_ends_with_a_count() {
        let listed = ["a"; MAX_LISTED_FILES].join(", ");
        assert_eq!(format_saved_files(&vec!["a".to_owned(); 20]), format!("[saved] {listed}"));
        assert_eq!(format_saved_files(&vec!["a".to_owned(); 23]), format!("[saved] {listed} and 3 more"));
    }
}
