//! Writes the rows of Word's tables and of sheets as Markdown does.

pub(crate) fn format_row(cells: impl IntoIterator<Item = String>) -> String {
    let escape = |cell: String| cell.replace('|', "\\|").replace("\r\n", "\n").replace(['\n', '\r'], "<br>");
    let cells: Vec<_> = cells.into_iter().map(escape).collect();
    format!("| {} |", cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_break_out_of_its_row() {
        assert_eq!(format_row(["a|b", "", "c\r\nd"].map(String::from)), r"| a\|b |  | c<br>d |");
    }
}
