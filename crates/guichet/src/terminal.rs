//! Prints for the operator. Whatever an agent or a page wrote stays text: no control character reaches the terminal.

use std::{
    fmt::{self, Display},
    io::{self, ErrorKind, IsTerminal, Write},
};

use guichet_core::text::{visible, visible_lines};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

/// Standard output could not be written.
#[derive(Debug)]
pub(crate) struct OutputError(io::Error);

impl OutputError {
    pub(crate) fn is_broken_pipe(&self) -> bool {
        self.0.kind() == ErrorKind::BrokenPipe
    }
}

impl Display for OutputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The output cannot be written: {}.", self.0)
    }
}

impl std::error::Error for OutputError {}

/// Prints without ending the line. The error is an [`OutputError`].
pub(crate) fn print_text(text: impl Display) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(visible_lines(&text.to_string()).as_bytes()).map_err(OutputError)?;
    Ok(output.flush().map_err(OutputError)?)
}

pub(crate) fn print_line(text: impl Display) -> anyhow::Result<()> {
    print_text(format_args!("{text}\n"))
}

/// Prints a remark or an error on standard error.
pub(crate) fn print_note(text: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{}", visible_lines(&text.to_string()));
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print_line(serde_json::to_string_pretty(value)?)
}

/// Prints rows under their headings, or `if_empty` if there are none.
pub(crate) fn print_table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> anyhow::Result<()> {
    let mut lines = vec![headings.map(str::to_owned)];
    lines.extend(rows.into_iter().map(|row| row.map(|cell| visible(&cell).into_owned())));
    if lines.len() == 1 {
        return print_line(if_empty);
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0));
    for line in lines {
        let cells = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        print_line(cells.collect::<String>().trim_end())?;
    }
    Ok(())
}

pub(crate) fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

pub(crate) fn comma_separated(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// Prints `question`, and returns the next line of standard input in lower case. At the input's end that is empty.
pub(crate) fn ask(question: impl Display) -> anyhow::Result<String> {
    print_text(format_args!("{question} "))?;
    let mut answer = String::new();
    let has_ended = io::stdin().read_line(&mut answer)? == 0;
    // Only a terminal shows what is typed.
    if has_ended || !io::stdin().is_terminal() {
        print_line(answer.trim())?;
    }
    Ok(answer.trim().to_lowercase())
}

/// Anything but a yes is a no.
pub(crate) fn confirm(question: impl Display) -> anyhow::Result<bool> {
    Ok(matches!(ask(format_args!("{question} [y/N]"))?.as_str(), "y" | "yes"))
}
