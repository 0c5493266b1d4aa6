//! Tells the agent what it must know about the text of a document. A note holds no word from the file.

use std::fmt;

use serde::{Deserialize, Serialize};

const MAX_LISTED_PAGES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DocumentNote {
    ScannedPages(Vec<usize>),
    PagesWithoutText(Vec<usize>),
    DamagedPages(Vec<usize>),
    PagesWithUnknownGlyphs(Vec<usize>),
    CutOff,
    TrackedChanges,
    HiddenText,
    EmbeddedContent,
    HiddenSheets,
    HiddenCells,
    MergedRows,
    UncomputedFormulas,
    LongNumbers,
}

impl fmt::Display for DocumentNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::ScannedPages(pages) => {
                format!("A picture, probably a scan, fills {}. Text in a picture is not read.", format_pages(pages))
            }
            Self::PagesWithoutText(pages) => format!("There is no text on {}.", format_pages(pages)),
            Self::DamagedPages(pages) => {
                format!("Text may be missing from {}, where the file is damaged.", format_pages(pages))
            }
            Self::PagesWithUnknownGlyphs(pages) => {
                format!("Each \u{fffd} on {} is a character that the PDF's font does not name.", format_pages(pages))
            }
            Self::CutOff => "The file seems to be cut off, so pages or text may be missing.".to_owned(),
            Self::TrackedChanges => "Tracked changes that nobody has accepted yet are in <ins> and <del>.".to_owned(),
            Self::HiddenText => "Text that is formatted as hidden was left out.".to_owned(),
            Self::EmbeddedContent => "The document embeds a chart or another file, which was not read.".to_owned(),
            Self::HiddenSheets => "Hidden sheets were left out. To read one, give its name as sheet.".to_owned(),
            Self::HiddenCells => "Rows or columns that are hidden or filtered out are included.".to_owned(),
            Self::MergedRows => {
                "A cell that is merged across rows is given in each, so a sum may count it twice.".to_owned()
            }
            Self::UncomputedFormulas => {
                "Some formulas were saved without their results, and are given as text that begins with =.".to_owned()
            }
            Self::LongNumbers => {
                "Some whole numbers have more than 15 digits. The program that saved them may have rounded them."
                    .to_owned()
            }
        })
    }
}

fn format_pages(pages: &[usize]) -> String {
    let numbers: Vec<_> = pages.iter().take(MAX_LISTED_PAGES).map(usize::to_string).collect();
    match pages.len() {
        1 => format!("page {}", numbers[0]),
        ..=MAX_LISTED_PAGES => format!("pages {}", numbers.join(", ")),
        count => format!("pages {} and {} more", numbers.join(", "), count - MAX_LISTED_PAGES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_page_is_named_in_the_singular() {
        assert_eq!(format_pages(&[3]), "page 3");
        assert_eq!(format_pages(&[3, 5]), "pages 3, 5");
    }

    #[test]
    fn a_long_list_of_pages_ends_with_a_count() {
        assert_eq!(format_pages(&[1; 22]), format!("pages {} and 2 more", ["1"; 20].join(", ")));
    }
}
