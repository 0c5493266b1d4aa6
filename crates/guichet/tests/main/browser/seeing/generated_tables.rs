//! Makes tables from a seed, and holds every reader to what was put in them.

use proptest::{
    prelude::{Rng, RngExt},
    test_runner::{RngAlgorithm, TestRng},
};
use serde_json::{Value, json};

use super::outline;
use crate::{
    browser::fetching::assert_same_both_ways,
    harness::{Client, on_page},
};

const CASES: usize = 60;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Native,
    AriaTable,
    AriaGrid,
}

struct Cell {
    row: usize,
    column: usize,
    width: usize,
    height: usize,
    html: String,
    text: String,
}

struct Table {
    kind: Kind,
    has_row_headers: bool,
    /// The cells, in the order in which they are shown.
    cells: Vec<Cell>,
    /// The text at each place. The first row is the headers.
    places: Vec<Vec<String>>,
}

/// Some HTML for a cell, and what a person reads there. Each word is a `v` and a number that no other cell has.
fn content(rng: &mut TestRng, word: String) -> (String, String) {
    let html = match rng.random_range(0..11) {
        0 | 1 => return (String::new(), String::new()),
        2 => return ("<input type=checkbox checked>".to_owned(), "[x]".to_owned()),
        3 => return ("<input type=checkbox>".to_owned(), "[ ]".to_owned()),
        4 => format!("<select><option>Other<option selected>{word}</select>"),
        5 => format!("<input size=4 value={word}>"),
        6 => format!("<img width=9 height=9 alt={word}>"),
        7 => format!("<a href=/to><div>{word}</div></a>"),
        8 => format!("<span>v</span>&shy;{}<span hidden>v0</span>", &word[1..]),
        9 => format!("<button>{word}</button>"),
        _ => word.clone(),
    };
    (html, word)
}

fn generate(rng: &mut TestRng) -> Table {
    let kind = [Kind::Native, Kind::Native, Kind::AriaTable, Kind::AriaGrid][rng.random_range(0..4)];
    let columns = rng.random_range(2..7);
    let rows = rng.random_range(2..8);
    let mut places = vec![vec![None::<String>; columns]; rows];
    let mut cells = Vec::new();
    for row in 0..rows {
        for column in 0..columns {
            let is_free = |column: &usize| places[row][*column].is_none();
            let room = (column..columns).take_while(is_free).count();
            if room == 0 {
                continue;
            }
            let may_span = row > 0 && column > 0 && rng.random_bool(0.3);
            let width = if may_span { rng.random_range(1..=room) } else { 1 };
            let height = if may_span { rng.random_range(1..=rows - row) } else { 1 };
            let word = format!("v{}", cells.len() + 1);
            let (html, text) = if row == 0 || column == 0 { (word.clone(), word) } else { content(rng, word) };
            for covered in &mut places[row..row + height] {
                covered[column..column + width].fill(Some(text.clone()));
            }
            cells.push(Cell { row, column, width, height, html, text });
        }
    }
    let places = places.into_iter().map(|row| row.into_iter().flatten().collect()).collect();
    Table { kind, has_row_headers: rng.random(), cells, places }
}

fn shuffled(rng: &mut TestRng, mut parts: Vec<String>) -> String {
    parts.sort_by_cached_key(|_| rng.next_u32());
    parts.concat()
}

impl Table {
    fn cell_html(&self, Cell { row, column, width, height, html, .. }: &Cell) -> String {
        let is_row_header = *column == 0 && self.has_row_headers;
        if self.kind == Kind::Native {
            let tag = if *row == 0 || is_row_header { "th" } else { "td" };
            let spans = if width * height > 1 { format!("colspan={width} rowspan={height}") } else { String::new() };
            return format!("<{tag} class=cell {spans}>{html}</{tag}>");
        }
        let role = match self.kind {
            _ if *row == 0 => "columnheader",
            _ if is_row_header => "rowheader",
            Kind::AriaGrid => "gridcell",
            Kind::Native | Kind::AriaTable => "cell",
        };
        let place = format!("aria-colindex={} aria-colspan={width} aria-rowspan={height}", column + 1);
        let style = format!("position:absolute;left:{}px;width:90px;height:30px", column * 100);
        format!("<div class=cell role={role} {place} style='{style}'>{html}</div>")
    }

    fn html(&self, rng: &mut TestRng) -> String {
        let rows = (0..self.places.len()).map(|row| {
            Vec::from_iter(self.cells.iter().filter(|cell| cell.row == row).map(|cell| self.cell_html(cell)))
        });
        if self.kind == Kind::Native {
            return format!("<table>{}</table>", String::from_iter(rows.map(|row| format!("<tr>{}", row.concat()))));
        }
        let rows = Vec::from_iter(rows.enumerate().map(|(row, cells)| {
            let style = format!("position:absolute;top:{}px;width:700px;height:30px", row * 30);
            format!("<div role=row aria-rowindex={} style='{style}'>{}</div>", row + 1, shuffled(rng, cells))
        }));
        let role = if self.kind == Kind::AriaGrid { "grid" } else { "table" };
        format!("<div role={role} style='position:relative;height:240px'>{}</div>", shuffled(rng, rows))
    }
}

/// The value in a piece of a snapshot or of Markdown, without what those write around it.
fn value_in(piece: &str) -> String {
    if piece.contains("[x]") || piece.contains("[checked]") {
        return "[x]".to_owned();
    }
    if piece.contains("[ ]") || piece.contains("checkbox") {
        return "[ ]".to_owned();
    }
    let is_value = |word: &&str| word.strip_prefix('v').is_some_and(|rest| rest.parse::<u32>().is_ok());
    let mut words = Vec::from_iter(piece.split(|character: char| !character.is_alphanumeric()).filter(is_value));
    words.dedup();
    words.join(" ")
}

async fn rows_in_snapshot(client: &Client, kind: Kind) -> Vec<Vec<String>> {
    let outline = outline(client).await.replace("\n      ", " ");
    let cells = |row: &str| match kind {
        Kind::AriaGrid => row.lines().skip(1).map(value_in).collect(),
        Kind::Native | Kind::AriaTable => row.split('|').map(value_in).collect(),
    };
    outline.split("\n  row").skip(1).map(cells).collect()
}

async fn rows_in_markdown(client: &Client) -> Vec<Vec<String>> {
    let markdown = client.ok_without_arguments("get_markdown").await;
    let rows = markdown.lines().filter(|line| !line.starts_with("|---"));
    rows.map(|row| row[1..row.len() - 1].split('|').map(value_in).collect()).collect()
}

async fn rows_in_table(client: &Client) -> Vec<Vec<String>> {
    let table = client.ok_without_arguments("get_table").await;
    let rows = table.split_once("Headers: ").unwrap().1.lines();
    rows.map(|row| serde_json::from_str(row).unwrap()).collect()
}

#[tokio::test]
async fn every_reader_agrees_with_what_was_put_in_a_table() {
    let (_server, site, client) = on_page("").await;
    let rng = &mut TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for _ in 0..CASES {
        let table = generate(rng);
        let html = table.html(rng);
        client.show(&site, &html).await;
        assert_eq!(rows_in_table(&client).await, table.places, "get_table of {html}");
        assert_eq!(rows_in_markdown(&client).await, table.places, "get_markdown of {html}");
        assert_eq!(rows_in_snapshot(&client, table.kind).await, table.places, "snapshot of {html}");
        let text = Vec::from_iter(table.places.iter().map(|row| row.join("\t"))).join("\n");
        assert_eq!(client.ok_without_arguments("get_text").await, text, "get_text of {html}");

        let items = client.ok("extract", json!({"selector": ".cell", "fields": {"text": ""}})).await;
        let items = items.lines().skip(1).map(|item| serde_json::from_str::<Value>(item).unwrap()["text"].take());
        let texts = table.cells.iter().map(|cell| cell.text.as_str());
        assert_eq!(Value::from_iter(items), Value::from_iter(texts), "extract of {html}");

        // The ARIA tables are put in order by CSS, which only the browser applies.
        if table.kind == Kind::Native {
            for (read, field) in [("table", "rows"), ("markdown", "text"), ("text", "text")] {
                assert_same_both_ways(&client, &site.url("/page"), read, json!({}), field).await;
            }
        }

        let last = &table.cells.iter().rfind(|cell| cell.text.starts_with('v')).unwrap().text;
        assert!(!client.ok("find", json!({"text": last})).await.starts_with("0 "), "find {last} in {html}");
        client.ok("wait_for", json!({"text": last})).await;
    }
}
