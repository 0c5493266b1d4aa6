//! Tests that SQLite and PostgreSQL store, sort and find the same.

use std::time::Duration;

use futures::{FutureExt, TryStreamExt, stream};
use guichet_core::{
    error::Refusal,
    names::{AgentName, ProjectName},
    secret::Secret,
    text::words::Query,
};
use serde_json::json;

use super::{LARGE_QUOTA, TestHome, bulk, holder, item, record, tamper};
use crate::{
    audit::{AuditEntry, CallFilter},
    database::sql,
    documents::Document,
    error::StoreError,
    queues::{ItemLease, ItemState},
    records::{BulkOutcome, DuplicateKeys, Sort},
    store::{Store, transfer},
};

/// Makes text that does not compress, from a seed.
fn noise(seed: &str, bytes: usize) -> String {
    (0..bytes.div_ceil(64)).map(|at| blake3::hash(format!("{seed}{at}").as_bytes()).to_string()).collect::<String>()
        [..bytes]
        .to_owned()
}

async fn keys(store: &Store, project: &ProjectName, sort: Sort<'_>, is_descending: bool) -> Vec<String> {
    store
        .records
        .collection(project, "c")
        .list(sort, is_descending, 0, i64::MAX)
        .map_ok(|row| row.0)
        .try_collect()
        .await
        .unwrap()
}

#[tokio::test]
async fn the_longest_and_the_oddest_names_and_texts_are_kept() {
    let project: ProjectName =
        String::from_iter((0..255).filter_map(|at| char::from_u32(0x20000 + at * 131))).parse().unwrap();
    let odd = "nul\0 \u{1}\u{1}\u{2} \\x00 ' \" % é 😀";
    for home in TestHome::both().await {
        let store = home.open().await;
        for name in
            [noise("a", 2048), noise("a", 2047) + "!", "\u{1}".repeat(2048), "\\".repeat(700), odd.replace('\0', "")]
        {
            let collection = store.records.collection(&project, &name);
            let queue = store.queues.queue(&project, &name);
            collection.put(&record(&name, &json!(odd)), LARGE_QUOTA).await.unwrap();
            let (key, data, ..) = collection.get(&name).await.unwrap().unwrap();
            assert_eq!((&key, data, collection.count().await.unwrap()), (&name, json!(odd).to_string(), 1));

            assert_eq!(queue.add(&[item(1, Some(&name)), item(2, Some(&name))], LARGE_QUOTA).await.unwrap().len(), 1);
            let holder = holder(&project, "c");
            let id = queue.take(&holder, Duration::from_secs(60)).await.unwrap().unwrap().id;
            assert_eq!(
                store.queues.abort(&ItemLease { holder: &holder, id, attempt: None }, Some(odd)).await.unwrap(),
                Some(true)
            );
            let dead = queue.list(ItemState::Dead, 0, 1).await.unwrap().try_next().await.unwrap().unwrap();
            assert_eq!(dead.last_error.as_deref(), Some(odd));

            let document =
                Document { name: name.clone(), scope: name.clone(), uri: None, title: odd.into(), text: odd.into() };
            store.documents.put(&project, &document, LARGE_QUOTA).await.unwrap();
            assert_eq!(store.documents.get(&project, &name).await.unwrap().unwrap().text, odd);
            store.worker_pools.put(&project, &name, "{}").await.unwrap();
        }
        assert_eq!(store.worker_pools.list(&project).await.unwrap().len(), 5);
        store
            .audit
            .append(AuditEntry { error: Some(odd.to_owned()), ..AuditEntry::refusal(odd, Refusal::Denied.into()) })
            .await
            .unwrap();
        let rows: Vec<_> = store
            .audit
            .calls(CallFilter { search: Some("NUL".to_owned()), ..CallFilter::default() })
            .try_collect()
            .await
            .unwrap();
        assert_eq!(rows[0].entry.tool, odd);
        assert_eq!(store.audit.verify().await.unwrap().faults, []);
    }
}

#[tokio::test]
async fn records_sort_by_their_bytes_and_by_any_field() {
    let project = "p".parse().unwrap();
    let values = [json!(-1e300), json!(false), json!(0.5), json!(true), json!(9), json!(10), json!(u64::MAX)];
    let values = values.into_iter().chain([
        json!("10"),
        json!("B"),
        json!([1]),
        json!("a\0"),
        json!("b"),
        json!({}),
        json!("é"),
    ]);
    let long = noise("k", 900);
    let names =
        ["B", "_", "a", "a b", "ab", &format!("k{long}1"), &format!("k{long}2"), "m", "n", "o", "p", "q", "é", "😀"];
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        for (key, value) in names.iter().zip(values.clone()).collect::<Vec<_>>().into_iter().rev() {
            collection.put(&record(key, &json!({"a": {"0": value}, "other": "\0"})), LARGE_QUOTA).await.unwrap();
        }
        assert_eq!(keys(&store, &project, Sort::Key, false).await, names);
        assert_eq!(keys(&store, &project, Sort::Created, true).await, names);
        for (key, data) in [("0", json!({"a": [1]})), ("1", json!({"a": {"0": null}})), ("2", json!(5))] {
            collection.put(&record(key, &data), LARGE_QUOTA).await.unwrap();
        }
        assert_eq!(keys(&store, &project, Sort::Field("a.0"), false).await, [&names[..], &["0", "1", "2"]].concat());
        let reversed = Vec::from_iter(names.into_iter().rev().chain(["2", "1", "0"]));
        assert_eq!(keys(&store, &project, Sort::Field("a.0"), true).await, reversed);
    }
}

#[tokio::test]
async fn a_column_sorts_digits_as_numbers() {
    let project = "p".parse().unwrap();
    let values = [json!("-3"), json!("9"), json!(9.5), json!("10.25"), json!("100"), json!("1.2.3"), json!("2026-01")];
    let names = ["g", "f", "e", "d", "c", "b", "a"];
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        for (key, value) in names.iter().zip(&values) {
            collection.put(&record(key, &json!({"price": value})), LARGE_QUOTA).await.unwrap();
        }
        assert_eq!(keys(&store, &project, Sort::Column("price"), false).await, names);
    }
}

#[tokio::test]
async fn a_search_finds_the_same_on_both_and_reaches_the_end_of_a_long_text() {
    let project = "p".parse().unwrap();
    let word = |seed: String| {
        ["a", "ab", "abc", "abcd", "abce", "b", "Thé", "the", "北", "京"]
            [usize::from(blake3::hash(seed.as_bytes()).as_bytes()[0]) % 10]
    };
    let text = |seed: &str, words: usize| Vec::from_iter((0..words).map(|at| word(format!("{seed} {at}")))).join(" ");
    let mut found = Vec::new();
    for home in TestHome::both().await {
        let store = home.open().await;
        let mut answers = Vec::new();
        let collection = store.records.collection(&project, "c");
        let batch = Vec::from_iter((0..60).map(|at| record(&at.to_string(), &json!(text(&format!("r{at}"), 4)))));
        collection.put_all(stream::iter([Ok::<_, StoreError>(batch)]), bulk(DuplicateKeys::Refuse)).await.unwrap();
        for at in 0..120 {
            let typed = text(&format!("q{at}"), 1 + at % 4);
            let typed = if at % 3 == 0 { format!("\"{typed}\"") } else { typed };
            let (total, rows) = collection.search(&Query::read(typed.trim_end_matches('e')), 1, 5).await.unwrap();
            answers.push((total, rows.map_ok(|row| row.0).try_collect::<Vec<_>>().await.unwrap()));
        }
        found.push(answers);

        let many = String::from_iter((0..100_000).map(|at| format!("w{at}abcdefgh ")));
        let texts = [
            ("long", "", many + "green teapot"),
            ("title", "Green tea", "leaves".into()),
            ("text", "Leaves", "green tea".into()),
            ("split", "green", "tea".into()),
        ];
        for (name, title, text) in texts {
            let document = Document { name: name.into(), scope: String::new(), uri: None, title: title.into(), text };
            store.documents.put(&project, &document, LARGE_QUOTA).await.unwrap();
        }
        for (typed, names) in [
            ("\"green tea\"", &["title", "text"][..]),
            ("\"green teap\"", &["long"]),
            ("le", &["text", "title"]),
            ("tex", &[]),
        ] {
            let (_, best) = store.documents.search(&project, None, &Query::read(typed), 0, 9).await.unwrap();
            assert_eq!(Vec::from_iter(best.iter().map(|(name, _)| name)), names, "{typed}");
        }
    }
    assert_eq!(found[0], found[1]);
    assert!(found[0].iter().filter(|(total, _)| *total > 1).count() > 30);
}

#[tokio::test]
async fn a_write_with_a_repeated_key_leaves_nothing() {
    let project = "p".parse().unwrap();
    for home in TestHome::both().await {
        let store = home.open().await;
        let batches = || {
            stream::iter(
                [["a", "b"], ["c", "a"]].map(|keys| Ok::<_, StoreError>(keys.map(|key| record(key, &json!(1))).into())),
            )
        };
        let collection = store.records.collection(&project, "c");
        let written = collection.put_all(batches(), bulk(DuplicateKeys::Refuse)).await.unwrap();
        assert_eq!(written, BulkOutcome::Repeated("a".to_owned()));
        assert_eq!(collection.count().await.unwrap(), 0);
        assert!(matches!(
            collection.put_all(batches(), bulk(DuplicateKeys::KeepTheLast)).await,
            Ok(BulkOutcome::All { .. })
        ));
        assert_eq!(collection.clear().await.unwrap(), 3);
    }
}

#[tokio::test]
async fn a_secret_that_was_moved_or_rebound_in_the_database_does_not_open() {
    for home in TestHome::both().await {
        let store = home.open().await;
        let project = "a".parse().unwrap();
        for edit in ["hosts = '[\"evil.example\"]'", "owner = 'local'", "name = 'OTHER'"] {
            let secret = Secret::new("KEY".parse().unwrap(), Vec::new(), AgentName::operator(), "hunter2");
            store.vault.set(&project, &secret).await.unwrap();
            assert_eq!(store.vault.secrets(&project).await.unwrap().get(&secret.name).unwrap().expose(), "hunter2");
            tamper(&store.database, &format!("UPDATE secrets SET {edit}")).await;
            store.vault.reload().await;
            assert!(matches!(store.vault.secrets(&project).await, Err(StoreError::Unsealable(_))), "{edit}");
        }
    }
}

#[tokio::test]
async fn every_table_is_copied_and_has_the_same_columns_in_both() {
    let homes = TestHome::both().await;
    let sqlite = homes[0].open().await;
    let postgres = homes[1].open().await;
    for (database, copied) in [
        (&sqlite.database, [&transfer::DATA_TABLES[..], &["meta"]].concat()),
        (&sqlite.audit.database, transfer::AUDIT_TABLES.into()),
    ] {
        let tables = sql("SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'");
        for table in tables.fetch_all::<String>(database).await.unwrap().into_iter().filter(|table| table != "usage") {
            assert!(copied.contains(&table.as_str()), "{table}");
            let here: Vec<String> =
                sql("SELECT name FROM pragma_table_info($1)").bind(&table).fetch_all(database).await.unwrap();
            let there = sql(
                "SELECT attname::TEXT FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum",
            );
            assert_eq!(there.bind(&table).fetch_all::<String>(&postgres.database).await.unwrap(), here);
        }
    }
}

#[tokio::test]
async fn a_later_format_and_another_key_are_refused() {
    for mut home in TestHome::both().await {
        let database = home.open().await.database;
        let first_key = home.backing.master_key.replace(format!("{}=", "A".repeat(43)));
        assert!(matches!(Store::open(home.folder.path(), &home.backing).await, Err(StoreError::Key(_))));
        home.backing.master_key = first_key;
        tamper(&database, database.by_dialect("PRAGMA user_version = 3", "INSERT INTO formats VALUES (3)")).await;
        let error = Store::open(home.folder.path(), &home.backing).await.err().unwrap().to_string();
        assert!(error.ends_with("was written by a later version of Guichet (format 3). Upgrade Guichet."), "{error}");
    }
}

#[tokio::test]
async fn a_row_with_many_words_is_replaced_off_the_callers_thread() {
    let home = TestHome::sqlite();
    let store = home.open().await;
    let project = "p".parse().unwrap();
    let records = store.records.collection(&project, "c");
    let many = String::from_iter((0..100_000).map(|at| format!("w{at} ")));
    for (text, is_at_once) in [("tea", true), (&many, false), ("green", false), ("black", true)] {
        let document =
            Document { name: "k".into(), scope: String::new(), uri: None, title: String::new(), text: text.into() };
        let row = record("k", &json!(text));
        for mut put in
            [records.put(&row, LARGE_QUOTA).boxed(), store.documents.put(&project, &document, LARGE_QUOTA).boxed()]
        {
            let at_once = futures::poll!(&mut put);
            assert_eq!(at_once.is_ready(), is_at_once, "{text:.9}");
            if at_once.is_pending() {
                put.await.unwrap();
            }
        }
        assert_eq!(records.get("k").await.unwrap().unwrap().1, row.data);
        assert_eq!(store.documents.get(&project, "k").await.unwrap().unwrap().text, text);
    }
}

#[tokio::test]
async fn a_search_is_sorted_as_a_list_is() {
    let project = "shop".parse().unwrap();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        let teas = [("b", "green", "10"), ("a", "green", "9"), ("d", "black", "1"), ("c", "green", "2")];
        let batch = Vec::from_iter(teas.map(|(key, kind, price)| record(key, &json!({"kind": kind, "price": price}))));
        collection.put_all(stream::iter([Ok::<_, StoreError>(batch)]), bulk(DuplicateKeys::Refuse)).await.unwrap();
        for (sort, is_descending, expected) in
            [(Sort::Created, false, "bac"), (Sort::Key, true, "cba"), (Sort::Column("price"), false, "cab")]
        {
            let (_, rows) = collection.search_sorted(&Query::read("green"), sort, is_descending, 0, 9).await.unwrap();
            assert_eq!(rows.map_ok(|row| row.0).try_collect::<String>().await.unwrap(), expected);
        }
    }
}

#[tokio::test]
async fn a_dollar_sign_in_a_literal_is_kept() {
    for home in TestHome::both().await {
        let database = home.open().await.database;
        let text: String = sql("SELECT '$1 brief(' || $1").bind("x").fetch_one(&database).await.unwrap();
        assert_eq!(text, "$1 brief(x");
    }
}

#[tokio::test]
async fn a_statement_with_too_few_or_too_many_values_is_refused() {
    for home in TestHome::both().await {
        let database = home.open().await.database;
        let select = |values: usize| sql("SELECT $1 || $2").bind_all(vec!["x"; values]).fetch_one::<String>(&database);
        assert_eq!(select(2).await.unwrap(), "xx");
        for values in [1, 3] {
            let error = select(values).await.unwrap_err().to_string();
            assert!(error.ends_with(&format!("takes 2 values, and was given {values}")), "{error}");
        }
    }
}
