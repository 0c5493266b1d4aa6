//! Sets a page's characters in lines. A PDF has no tables, so spaces keep each value under its heading.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use unicode_bidi::{BidiClass, BidiInfo, Level, bidi_class};
use unicode_normalization::UnicodeNormalization;

/// A gap of this many ems parts two words.
const WORD_GAP: f64 = 0.15;
/// A gap of this many ems parts two cells.
const CELL_GAP: f64 = 0.9;
/// A step of this many ems between baselines leaves an empty line.
const PARAGRAPH_STEP: f64 = 2.2;
const MAX_LINE_COLUMNS: f64 = 400.0;

/// A glyph's measures are in points, on a page that is turned so that its text runs to the right.
pub(super) struct PlacedGlyph {
    pub(super) text: String,
    /// The page was turned by this many degrees.
    pub(super) angle: i32,
    pub(super) x: f64,
    /// The baseline. It grows downwards.
    pub(super) y: f64,
    pub(super) width: f64,
    pub(super) size: f64,
}

/// Characters that stand together on a line, from left to right.
struct Span {
    text: String,
    left: f64,
    right: f64,
    y: f64,
    size: f64,
    is_raised: bool,
}

impl Span {
    fn from_glyph(glyph: PlacedGlyph) -> Self {
        let readable = |character: char| match character {
            // This is the bullet of the Symbol font, which word processors use for lists.
            '\u{f0b7}' => '•',
            _ if character.is_control() => ' ',
            _ => character,
        };
        let mut text: String = glyph.text.chars().map(readable).collect();
        let is_ligature_or_shaped = |character| matches!(character, '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
        if text.contains(is_ligature_or_shaped) {
            text = text.nfkc().collect();
        }
        // A span is in the order shown, and is turned round as a whole later.
        if text.contains(is_right_to_left) {
            text = text.chars().rev().collect();
        }
        Self { text, left: glyph.x, right: glyph.x + glyph.width, y: glyph.y, size: glyph.size, is_raised: false }
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        let em = self.size.max(next.size);
        let gap = next.left - self.right;
        (next.y - self.y).abs() < 0.6 * em && (-0.8 * em..CELL_GAP * em).contains(&gap) && !self.is_repeated_by(next)
    }

    /// Some programs make text bold by drawing it again a little to the side.
    fn is_repeated_by(&self, next: &Self) -> bool {
        self.text == next.text && (next.left - self.left).abs() < 0.1 * self.size
    }

    fn append(&mut self, next: Self) {
        let is_part_of_exponent = |character: char| character.is_ascii_digit() || character == '-';
        let is_raised = next.size < 0.9 * self.size && self.y - next.y > 0.2 * self.size;
        if next.left - self.right > WORD_GAP * self.size.min(next.size) || next.right < self.right - self.size {
            self.text.push(' ');
        } else if is_raised && !self.is_raised && next.text.starts_with(is_part_of_exponent) {
            // Without a mark, ten squared would read as 102.
            self.text.push('^');
        }
        self.text += &next.text;
        self.right = self.right.max(next.right);
        self.is_raised = is_raised;
    }
}

/// Gives the lines of a page. Text that is turned, such as a watermark, comes after the rest.
pub(super) fn lay_out(glyphs: Vec<PlacedGlyph>) -> Vec<String> {
    let mut by_angle: BTreeMap<i32, Vec<Span>> = BTreeMap::new();
    let mut seen = HashSet::new();
    for glyph in glyphs {
        let is_drawable = glyph.size > 0.0 && (glyph.x + glyph.y + glyph.width + glyph.size).is_finite();
        if !is_drawable || !seen.insert((glyph.text.clone(), glyph.x.to_bits(), glyph.y.to_bits())) {
            continue;
        }
        let spans = by_angle.entry(glyph.angle).or_default();
        let next = Span::from_glyph(glyph);
        match spans.last_mut() {
            // A space widens no span, so that a run of them parts two cells.
            Some(last) if next.text.trim().is_empty() => {
                if last.is_continued_by(&next) {
                    last.text.push(' ');
                }
            }
            None if next.text.trim().is_empty() => {}
            Some(last) if last.is_continued_by(&next) => last.append(next),
            _ => spans.push(next),
        }
    }
    let mut groups: Vec<_> = by_angle.into_values().collect();
    groups.sort_by_key(|spans| Reverse(spans.iter().map(|span| span.text.len()).sum::<usize>()));
    groups.into_iter().flat_map(|spans| set_in_columns(&group_into_rows(spans))).collect()
}

fn group_into_rows(mut spans: Vec<Span>) -> Vec<Vec<Span>> {
    spans.sort_by(|a, b| a.y.total_cmp(&b.y));
    let mut rows: Vec<Vec<Span>> = Vec::new();
    for span in spans {
        match rows.last_mut() {
            Some(row) if span.y - row[0].y < 0.65 * span.size.min(row[0].size) => row.push(span),
            _ => rows.push(vec![span]),
        }
    }
    rows.into_iter().map(join_into_cells).collect()
}

fn join_into_cells(mut row: Vec<Span>) -> Vec<Span> {
    row.sort_by(|a, b| a.left.total_cmp(&b.left));
    row.dedup_by(|next, last| last.is_repeated_by(next));
    let mut cells: Vec<Span> = Vec::new();
    for span in row {
        match cells.last_mut() {
            Some(last) if last.is_continued_by(&span) => last.append(span),
            _ => cells.push(span),
        }
    }
    for cell in &mut cells {
        let words: Vec<_> = cell.text.split(' ').filter(|word| !word.is_empty()).collect();
        cell.text = to_reading_order(&words.join(" "));
    }
    cells
}

fn set_in_columns(rows: &[Vec<Span>]) -> Vec<String> {
    let cells = || rows.iter().flatten();
    let margin = cells().map(|cell| cell.left).fold(f64::MAX, f64::min);
    let extent = cells().map(|cell| cell.right).fold(margin, f64::max) - margin;
    // A column is as narrow as the page's narrower characters, so that a cell seldom pushes the next one aside.
    let mut widths: Vec<_> = cells().map(|cell| (cell.right - cell.left) / cell.text.chars().count() as f64).collect();
    widths.sort_by(f64::total_cmp);
    let column_width = widths.get(widths.len() / 4).copied().unwrap_or(1.0).max(extent / MAX_LINE_COLUMNS);

    let mut lines = Vec::new();
    let mut previous: Option<&Span> = None;
    for row in rows {
        if previous.is_some_and(|above| row[0].y - above.y > PARAGRAPH_STEP * row[0].size.min(above.size)) {
            lines.push(String::new());
        }
        previous = Some(&row[0]);
        let mut line = String::new();
        let mut length = 0;
        for cell in row {
            let column = ((cell.left - margin) / column_width).round() as usize;
            let padding = column.saturating_sub(length).max(if length == 0 { 0 } else { 2 });
            line.extend([" ".repeat(padding).as_str(), &cell.text]);
            length += padding + cell.text.chars().count();
        }
        lines.push(line);
    }
    lines
}

fn is_right_to_left(character: char) -> bool {
    matches!(bidi_class(character), BidiClass::R | BidiClass::AL)
}

/// Reordering text for display a second time undoes the first, for all but deeply mixed directions.
fn to_reading_order(shown: &str) -> String {
    let right_to_left = shown.chars().filter(|character| is_right_to_left(*character)).count();
    if right_to_left == 0 {
        return shown.to_owned();
    }
    let letters = shown.chars().filter(|character| character.is_alphabetic()).count();
    let level = if 2 * right_to_left >= letters { Level::rtl() } else { Level::ltr() };
    let info = BidiInfo::new(shown, Some(level));
    info.paragraphs.iter().map(|paragraph| info.reorder_line(paragraph, paragraph.range.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(text: &str, x: f64, y: f64, size: f64) -> Vec<PlacedGlyph> {
        let width = size / 2.0;
        let glyph = |(place, character): (usize, char)| PlacedGlyph {
            text: character.to_string(),
            angle: 0,
            x: x + place as f64 * width,
            y,
            width,
            size,
        };
        text.chars().enumerate().map(glyph).collect()
    }

    fn page(texts: &[(&str, f64, f64, f64)]) -> Vec<String> {
        lay_out(texts.iter().flat_map(|&(text, x, y, size)| drawn(text, x, y, size)).collect())
    }

    #[test]
    fn a_value_stays_under_its_heading_whatever_the_order_of_drawing() {
        let texts = [
            ("900", 100.0, 24.0, 10.0),
            ("Item", 0.0, 12.0, 10.0),
            ("Pay", 0.0, 24.0, 10.0),
            ("Debit", 50.0, 12.0, 10.0),
            ("Credit", 100.0, 12.0, 10.0),
        ];
        assert_eq!(page(&texts), ["Item      Debit     Credit", "Pay                 900"]);
    }

    #[test]
    fn text_that_is_drawn_twice_is_read_once() {
        assert_eq!(page(&[("Total 11", 0.0, 9.0, 10.0), ("Total 11", 0.3, 9.0, 10.0)]), ["Total 11"]);
    }

    #[test]
    fn an_exponent_does_not_join_its_number() {
        assert_eq!(page(&[("10", 0.0, 20.0, 10.0), ("23", 10.0, 16.0, 6.0)]), ["10^23"]);
    }

    #[test]
    fn ligatures_are_spelled_out() {
        assert_eq!(page(&[("ﬁne", 0.0, 9.0, 10.0)]), ["fine"]);
    }

    #[test]
    fn hebrew_is_in_reading_order() {
        assert_eq!(page(&[("120 םולש", 0.0, 21.0, 10.0)]), ["שלום 120"]);
    }
}
