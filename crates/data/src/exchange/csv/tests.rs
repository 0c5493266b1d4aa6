//! Tests the CSV reader on files as people and programs write them.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

const PLAIN: Options = Options { delimiter: None, quotes: Quotes::Doubled, header_line: HeaderLine::Unknown };

fn at(line: u32) -> Options {
    Options { header_line: Some(line).into(), ..PLAIN }
}

/// Returns the records as JSON text, in which the order of the columns shows.
fn records(text: &str, options: Options) -> ToolResult<String> {
    let mut rows = Vec::new();
    let take = |row, _| {
        rows.push(row);
        Ok(())
    };
    read(text.as_bytes(), options, take).map(|_| Value::from(rows).to_string())
}

#[track_caller]
fn assert_reads(text: &str, options: Options, expected: &Value) {
    assert_eq!(records(text, options), Ok(expected.to_string()), "{text}");
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let files = [
        "name,price\nTea,\"1,5\"\n\"a \"\"b\"\"\",2",
        "name, price\nTea, \"1,5\"\n\"a \"\"b\"\"\" , 2",
        "name;price\r\nTea;1,5\r\n\r\n;\r\n\"a \"\"b\"\"\";2\r\n",
        "name;price\r\r\nTea;1,5\r\r\na \"b\";2\r\r\n",
        "sep=;\nname;price\nTea;1,5\na \"b\";2\n",
        "Prices, March;;\n;;\n name ;price;\nTea;1,5;\na \"b\";2;\n;;\n",
        "Prices, March\nname;price\nTea;1,5\na \"b\";2\n",
        "Prices\nMarch\nby shop\nin euros\nname\tprice\rTea\t1,5\ra \"b\"\t2\r",
        "# from the shop, by hand\nname|price\nTea|1,5\n#more\na \"b\"|2\n",
        "# from the shop, by hand\nname,price\nTea,\"1,5\"\na \"b\",2\n",
    ];
    for file in files {
        assert_reads(file, PLAIN, &json!([{"name": "Tea", "price": "1,5"}, {"name": "a \"b\"", "price": "2"}]));
    }
}

#[test]
fn an_unusual_header_is_not_taken_for_a_title_or_a_comment() {
    let cases = [
        (",count\nLyon,12\nOslo,7", json!([{"": "Lyon", "count": "12"}, {"": "Oslo", "count": "7"}])),
        (",name\n0,Ada\n1,Ben", json!([{"": "0", "name": "Ada"}, {"": "1", "name": "Ben"}])),
        (",0,1\n0,a,b", json!([{"": "0", "0": "a", "1": "b"}])),
        ("\"a\",\"b\"\n\"r1\",1,NA", json!([{"": "r1", "a": "1", "b": "NA"}])),
        (
            "# Order,City\nA-1,Lyon\nA-2,Oslo",
            json!([{"# Order": "A-1", "City": "Lyon"}, {"# Order": "A-2", "City": "Oslo"}]),
        ),
        ("ticket,title\n#1,Fix\n#2", json!([{"ticket": "#1", "title": "Fix"}, {"ticket": "#2", "title": ""}])),
        ("# of items,name\n3,Tea", json!([{"# of items": "3", "name": "Tea"}])),
        ("land,2023,2024\nFR,1,2", json!([{"land": "FR", "2023": "1", "2024": "2"}])),
        ("<TICKER>,<CLOSE>\nA,1", json!([{"<TICKER>": "A", "<CLOSE>": "1"}])),
        ("url\na\nb;c\n#d\n", json!([{"url": "a"}, {"url": "b;c"}, {"url": "#d"}])),
        ("id,tags\n1,a;b\n2,c;d", json!([{"id": "1", "tags": "a;b"}, {"id": "2", "tags": "c;d"}])),
        ("a,b,c\nx,NA\ny,2", json!([{"a": "x", "b": "NA", "c": ""}, {"a": "y", "b": "2", "c": ""}])),
    ];
    for (file, expected) in cases {
        assert_reads(file, PLAIN, &expected);
    }
}

#[test]
fn a_doubt_is_refused_with_the_option_that_settles_it() {
    let backslash = Options { quotes: Quotes::Backslash, ..PLAIN };
    let no_quotes = Options { quotes: Quotes::None, ..PLAIN };
    let semicolon = Options { delimiter: Some(b';'), ..PLAIN };
    let title = "Line 1 may be a title, or the header of a single column. Give header_line";
    let second = "Either line 1 or line 2 may be the header. Give header_line.";
    let cases = [
        ("tags\nred;blue\ngreen;black", title, at(1), json!([{"tags": "red;blue"}, {"tags": "green;black"}])),
        ("Staff\nname;city\nAda;Lyon", title, at(2), json!([{"name": "Ada", "city": "Lyon"}])),
        ("price\n1,5\n2,5\n", title, at(1), json!([{"price": "1,5"}, {"price": "2,5"}])),
        ("name\nDoe, John\nRoe, Jane", title, at(1), json!([{"name": "Doe, John"}, {"name": "Roe, Jane"}])),
        ("at\nRue A, FR\nRue B, 12", title, at(1), json!([{"at": "Rue A, FR"}, {"at": "Rue B, 12"}])),
        ("# Order\nA-1", title, at(1), json!([{"# Order": "A-1"}])),
        ("Account:,12345\nid,name\n1,Ada", "Line 1 looks like data", at(2), json!([{"id": "1", "name": "Ada"}])),
        ("Account:,Main\nname,city\nAda,Lyon", second, at(2), json!([{"name": "Ada", "city": "Lyon"}])),
        ("Report,March,\na,b,c\n1,2,3", second, at(2), json!([{"a": "1", "b": "2", "c": "3"}])),
        ("Bank,Nord\nMonth,May\n\nday,sum\n1,5", "line 1 or line 4", at(4), json!([{"day": "1", "sum": "5"}])),
        ("Lyon,12", "0 if there is none", at(0), json!([{"column_1": "Lyon", "column_2": "12"}])),
        ("a,,c\nx,y,z", "Line 2 has a value in column 2", at(1), json!([{"a": "x", "column_2": "y", "c": "z"}])),
        ("name;price, net\nTea;1,5", "Give delimiter", semicolon, json!([{"name": "Tea", "price, net": "1,5"}])),
        (
            "a,b\n1,\"say \\\"hi\\\" now\"",
            "set quotes to backslash",
            backslash,
            json!([{"a": "1", "b": "say \"hi\" now"}]),
        ),
        (
            "a,b\n1,\"Ada\n2,\"Cy",
            "Line 2 opens a quote",
            no_quotes,
            json!([{"a": "1", "b": "\"Ada"}, {"a": "2", "b": "\"Cy"}]),
        ),
    ];
    for (file, doubt, options, expected) in cases {
        let message = records(file, PLAIN).expect_err(file).message;
        assert!(message.contains(doubt), "{file}: {message}");
        assert_reads(file, options, &expected);
    }
}

#[test]
fn what_cannot_be_read_names_its_line() {
    let cases = [
        ("a,b\n1,2\n\n3,\"4\n5,6\n", "Line 4 opens a quote that is never closed"),
        ("a,b\r\n\r\n\"1\r\n1\",2\r\n3,4,5\r\n", "Line 5 has a value in column 3"),
        ("a,b,a\n1,2,3\n", "Line 1 names a column twice"),
        ("\n,\n", "The file has no header"),
        ("\n<!DOCTYPE html>\n<title>Sign in</title>\n<form>", "Line 1 starts a web page"),
        ("<div>Your session has ended, sorry</div>", "Line 1 starts a web page"),
        ("{\"error\":\"denied\",\"code\":401}", "Line 1 starts JSON"),
        ("%PDF-1.4\n1 0 obj", "The file is not CSV text"),
    ];
    for (file, cause) in cases {
        let message = records(file, PLAIN).expect_err(file).message;
        assert!(message.starts_with(cause), "{file}: {message}");
    }
}

/// Describes how a program writes a table.
#[derive(Clone, Copy, Debug)]
struct Dialect {
    delimiter: char,
    line_end: &'static str,
    decimal_mark: &'static str,
    quotes_all_text: bool,
    missing: &'static str,
    /// The first row has this number, if a column without a name numbers them.
    first_index: Option<usize>,
    /// Whether that column has a cell in the header.
    heads_index: bool,
}

const EXCEL: Dialect = Dialect {
    delimiter: ',',
    line_end: "\r\n",
    decimal_mark: ".",
    quotes_all_text: false,
    missing: "",
    first_index: None,
    heads_index: true,
};
const PANDAS: Dialect = Dialect { line_end: "\n", first_index: Some(0), ..EXCEL };
const R: Dialect = Dialect { quotes_all_text: true, missing: "NA", first_index: Some(1), ..PANDAS };
const DIALECTS: [Dialect; 9] = [
    EXCEL,
    Dialect { delimiter: ';', decimal_mark: ",", ..EXCEL },
    Dialect { delimiter: '\t', ..EXCEL },
    PANDAS,
    Dialect { first_index: None, ..PANDAS },
    R,
    Dialect { first_index: None, ..R },
    Dialect { delimiter: ';', decimal_mark: ",", ..R },
    Dialect { delimiter: '\t', heads_index: false, ..R },
];

#[derive(Clone, Debug)]
enum Datum {
    Text(String),
    Number(String),
    Missing,
}

impl Dialect {
    fn meant(self, datum: &Datum) -> String {
        match datum {
            Datum::Text(text) => text.clone(),
            Datum::Number(number) => number.replace('.', self.decimal_mark),
            Datum::Missing => self.missing.to_owned(),
        }
    }

    fn line(self, data: &[Datum]) -> String {
        let cell = |datum: &Datum| match datum {
            Datum::Text(text) if self.quotes_all_text || text.contains([self.delimiter, '"', '\n', '\r']) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            other => self.meant(other),
        };
        data.iter().map(cell).collect::<Vec<_>>().join(&self.delimiter.to_string()) + self.line_end
    }

    /// Gives the file, and the records that it means.
    fn write(self, names: &[String], rows: &[Vec<Datum>]) -> (String, Value) {
        let names: Vec<_> = self.first_index.map(|_| String::new()).into_iter().chain(names.to_vec()).collect();
        let header: Vec<_> = names.iter().skip(usize::from(!self.heads_index)).cloned().map(Datum::Text).collect();
        let mut file = self.line(&header);
        let mut records = Vec::new();
        for (place, row) in rows.iter().enumerate() {
            let index = self.first_index.map(|first| Datum::Text((first + place).to_string()));
            let row: Vec<_> = index.into_iter().chain(row.clone()).collect();
            file += &self.line(&row);
            records.push(Value::from_iter(names.iter().zip(&row).map(|(name, datum)| (name, self.meant(datum)))));
        }
        (file, records.into())
    }
}

fn any_table() -> impl Strategy<Value = (Vec<String>, Vec<Vec<Datum>>)> {
    let text = || "[ #]?[a-zé日\"]([a-z0-9 ,;|\t\"'#\\\\\n]|\r\n){0,8}".prop_map(Datum::Text);
    let number = || "-?[0-9]{1,22}(\\.[0-9]{1,3})?".prop_map(Datum::Number);
    let column = move |(is_numeric, rows): (bool, usize)| {
        let datum = if is_numeric { number().boxed() } else { text().boxed() };
        prop::collection::vec(prop_oneof![9 => datum, 1 => Just(Datum::Missing)], rows)
    };
    let heading = ("(# )?[A-Z][a-z]{2,5}( [a-z]{2}|, [a-z]{3}| \"x\")?", any::<bool>());
    (prop::collection::vec(heading, 2..6), 1..8_usize).prop_flat_map(move |(headings, rows)| {
        let names: Vec<_> = headings.iter().zip('a'..).map(|((name, _), letter)| format!("{name}{letter}")).collect();
        let columns: Vec<_> = headings.iter().map(|(_, is_numeric)| column((*is_numeric, rows))).collect();
        let by_row = move |columns: Vec<Vec<Datum>>| {
            let rows = (0..rows).map(|row| columns.iter().map(|column| column[row].clone()).collect::<Vec<_>>());
            rows.filter(|row| row.iter().any(|datum| !matches!(datum, Datum::Missing))).collect()
        };
        (Just(names), columns.prop_map(by_row))
    })
}

#[test]
fn what_excel_pandas_and_r_write_reads_back_the_same() {
    const CASES: u32 = 300;
    let config = ProptestConfig {
        cases: CASES,
        rng_seed: RngSeed::Fixed(9315),
        failure_persistence: None,
        ..Default::default()
    };
    let refusals = std::cell::Cell::new(0);
    let tables = any_table().prop_filter("a row", |(_, rows)| !rows.is_empty());
    let outcome = proptest::test_runner::TestRunner::new(config).run(&tables, |(names, rows)| {
        for dialect in DIALECTS {
            let (file, expected) = dialect.write(&names, &rows);
            match records(&file, PLAIN) {
                Ok(found) => prop_assert_eq!(found, expected.to_string(), "{:?}", file),
                Err(error) => {
                    prop_assert!(error.message.contains("Give "), "{:?}: {}", file, error);
                    refusals.set(refusals.get() + 1);
                }
            }
            let told = Options { delimiter: Some(dialect.delimiter as u8), ..at(1) };
            prop_assert_eq!(records(&file, told), Ok(expected.to_string()), "{:?}", file);
        }
        Ok(())
    });
    outcome.unwrap();
    // Refusing everything would also never be wrong.
    assert!(refusals.get() < CASES as usize * DIALECTS.len() / 50, "{} refusals", refusals.get());
}
