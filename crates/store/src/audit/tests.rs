//! Tests that the audit log keeps its chain, and names each kind of tampering.

use futures::{TryStreamExt, future::try_join_all};
use guichet_core::error::Refusal;
use tokio::time::timeout;

use super::*;
use crate::{
    database::sql,
    store::Store,
    tests::{self, TestHome},
};

fn entry(tool: &str) -> AuditEntry {
    AuditEntry { time: "2026-01-02T03:04:05.006Z".to_owned(), ..AuditEntry::refusal(tool, Refusal::Denied.into()) }
}

async fn six_rows(home: &TestHome) -> Store {
    let emptied = home.open().await;
    tests::tamper(&emptied.audit.database, "DELETE FROM entries; DELETE FROM head; DELETE FROM tail").await;
    tests::tamper(&emptied.database, "DELETE FROM meta WHERE name = 'audit_head'").await;
    let store = home.open().await;
    for number in 1..=6 {
        assert_eq!(store.audit.append(entry(&format!("tool{number}"))).await.unwrap(), number);
    }
    store
}

async fn tamper(store: &Store, sql: &'static str) -> Vec<ChainFault> {
    tests::tamper(&store.audit.database, sql).await;
    store.audit.verify().await.unwrap().faults
}

#[tokio::test]
async fn each_kind_of_tampering_is_named_and_later_rows_do_not_hide_it() {
    use ChainFault::*;
    for home in TestHome::both().await {
        let swap = "UPDATE entries SET id = -id WHERE id IN (2, 3); UPDATE entries SET id = 5 + id WHERE id < 0";
        let cases = [
            ("UPDATE entries SET decision = 'allowed' WHERE id = 3", vec![Edited(3)]),
            ("UPDATE entries SET error = '' WHERE id = 6", vec![Edited(6)]),
            ("UPDATE entries SET kind = 'other' WHERE id = 1", vec![Edited(1)]),
            ("UPDATE entries SET hash = previous WHERE id = 2", vec![Edited(2)]),
            ("DELETE FROM entries WHERE id = 4", vec![Removed { first: 4, last: 4 }]),
            ("DELETE FROM entries WHERE id < 3", vec![Removed { first: 1, last: 2 }]),
            ("DELETE FROM entries WHERE id > 4", vec![Removed { first: 5, last: 6 }]),
            ("DELETE FROM entries WHERE id > 4; DELETE FROM head", vec![EndUnknown(4)]),
            ("DELETE FROM entries WHERE id = 6; UPDATE head SET mark = '5' || substr(mark, 2)", vec![EndUnknown(5)]),
            (
                "DELETE FROM entries WHERE id = 5; UPDATE entries SET id = 5 WHERE id = 6",
                vec![Reordered(5), Removed { first: 6, last: 6 }],
            ),
            (swap, vec![Reordered(2), Reordered(3), Reordered(4)]),
        ];
        for (sql, faults) in cases.iter() {
            let store = six_rows(&home).await;
            assert_eq!(store.audit.verify().await.unwrap(), Verification { rows: 6, faults: vec![] });
            assert_eq!(tamper(&store, sql).await, *faults, "{sql}");
            store.audit.append(entry("later")).await.unwrap();
            assert_ne!(store.audit.verify().await.unwrap().faults, [], "{sql}");
            store.audit.close().await;
        }
    }
}

#[tokio::test]
async fn the_first_hundred_faults_are_named() {
    let home = TestHome::sqlite();
    let store = home.open().await;
    try_join_all((0..101).map(|_| store.audit.append(entry("tool")))).await.unwrap();
    let faults = tamper(&store, "UPDATE entries SET decision = 'allowed'").await;
    assert_eq!(faults, Vec::from_iter((1..=100).map(ChainFault::Edited)));
}

#[tokio::test]
async fn an_emptied_log_is_missed_by_the_copy_of_its_head() {
    for home in TestHome::both().await {
        let store = six_rows(&home).await;
        store.audit.close().await;
        let lost = [ChainFault::Removed { first: 1, last: 6 }];
        assert_eq!(tamper(&store, "DELETE FROM entries; DELETE FROM head").await, lost);

        let store = home.open().await;
        assert_eq!(store.audit.append(entry("later")).await.unwrap(), 7);
        assert_eq!(store.audit.verify().await.unwrap().faults, lost);
    }
}

#[tokio::test]
async fn two_writers_make_one_chain() {
    for home in TestHome::both().await {
        let stores = [home.open().await, home.open().await];
        let mut ids = try_join_all((0..200).map(|turn| stores[turn % 2].audit.append(entry("a")))).await.unwrap();
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter(1..=200));
        assert_eq!(stores[0].audit.verify().await.unwrap(), Verification { rows: 200, faults: vec![] });
    }
}

#[tokio::test]
async fn a_log_that_closes_amid_many_rows_keeps_them_all_in_their_order() {
    for home in TestHome::both().await {
        let store = home.open().await;
        for number in 1..=500 {
            store.audit.append_soon(entry(&number.to_string())).await;
        }
        store.audit.close().await;
        let query = sql("SELECT COUNT(*) FROM entries WHERE tool = CAST(id AS TEXT)");
        assert_eq!(query.fetch_one::<i64>(&store.audit.database).await.unwrap(), 500);
        assert_eq!(store.audit.verify().await.unwrap(), Verification { rows: 500, faults: vec![] });
    }
}

#[tokio::test]
async fn a_store_whose_log_takes_no_more_rows_is_not_healthy() {
    for home in TestHome::both().await {
        let store = home.open().await;
        assert!(store.is_healthy());
        store.audit.close().await;
        assert!(!store.is_healthy());
    }
}

#[tokio::test]
async fn the_copy_of_the_head_is_saved_though_the_rows_never_pause() {
    for home in TestHome::both().await {
        let store = home.open().await;
        let read_copy = async || store.database.get_meta(HEAD_COPY_KEY).await.unwrap();
        let first_copy = read_copy().await;
        let flood = async {
            loop {
                store.audit.append_soon(entry("a")).await;
            }
        };
        let saving = async {
            while read_copy().await == first_copy {
                sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::select! {
            () = flood => {}
            saved = timeout(Duration::from_secs(30), saving) => saved.expect("the copy is saved"),
        }
    }
}

#[tokio::test]
async fn the_hash_of_a_row_never_changes() {
    for home in TestHome::both().await {
        let store = six_rows(&home).await;
        let rows: Vec<AuditRow> = store.audit.rows().try_collect().await.unwrap();
        assert_eq!(rows[5].hash, "7b3baa2ecb47d012b8ad72aa6a202689da39b30c453decd83aa53d0eb50baa25");
    }
}

#[tokio::test]
async fn long_text_is_cut_by_characters() {
    for home in TestHome::both().await {
        let store = six_rows(&home).await;
        let long =
            AuditEntry { arguments: "é".repeat(4001), result: Some("é".repeat(2000)), ..entry(&"t".repeat(201)) };
        store.audit.append(long).await.unwrap();
        let rows: Vec<AuditRow> = store.audit.rows().try_collect().await.unwrap();
        assert_eq!(rows[6].entry.arguments, "é".repeat(3999) + "…");
        assert_eq!(rows[6].entry.tool, "t".repeat(199) + "…");
        assert_eq!(rows[6].entry.result, Some("é".repeat(2000)));
    }
}

#[tokio::test]
async fn a_row_that_is_no_longer_text_is_named_and_the_rest_are_checked() {
    let home = TestHome::sqlite();
    let edits = "UPDATE entries SET tool = CAST(x'ff' AS TEXT) WHERE id = 2; DELETE FROM entries WHERE id = 4";
    assert_eq!(
        tamper(&six_rows(&home).await, edits).await,
        [ChainFault::Edited(2), ChainFault::Removed { first: 4, last: 4 }]
    );
}

#[tokio::test]
async fn a_search_that_takes_too_long_says_where_to_go_on() {
    let home = TestHome::sqlite();
    let store = six_rows(&home).await;
    tests::tamper(&store.audit.database, "UPDATE entries SET id = 1 << 60 WHERE id = 6").await;
    let page = store.audit.page(&CallFilter::default(), None, 50).await.unwrap();
    assert_eq!(page.calls.len(), 1);
    assert!((6..1 << 60).contains(&page.next.unwrap()));
}

#[tokio::test]
async fn a_call_is_listed_once_and_a_search_is_plain_text() {
    for home in TestHome::both().await {
        let audit = home.open().await.audit;
        let ended = audit.append(AuditEntry { kind: EntryKind::Intent, ..entry("ended") }).await.unwrap();
        audit.append(AuditEntry { kind: EntryKind::Intent, ..entry("running") }).await.unwrap();
        let error = Some("100% Wrong".to_owned());
        audit
            .append(AuditEntry { kind: EntryKind::Outcome, intent_id: Some(ended), error, ..entry("ended") })
            .await
            .unwrap();

        let ids = async |filter| audit.calls(filter).map_ok(|row| row.id).try_collect::<Vec<_>>().await.unwrap();
        assert_eq!(ids(CallFilter::default()).await, [2, 1]);
        assert_eq!(ids(CallFilter { limit: Some(1), ..CallFilter::default() }).await, [2]);
        assert_eq!(ids(CallFilter { only_errors: true, ..CallFilter::default() }).await, [1]);
        assert_eq!(ids(CallFilter { search: Some("% wrong".to_owned()), ..CallFilter::default() }).await, [1]);
        assert_eq!(ids(CallFilter { search: Some("r%g".to_owned()), ..CallFilter::default() }).await, [0; 0]);
    }
}

#[tokio::test]
async fn old_rows_go_and_the_rest_verifies_but_a_forged_age_or_mark_hides_nothing() {
    use ChainFault::*;
    for home in TestHome::both().await {
        let store = six_rows(&home).await;
        let cut = "2026-02-01T00:00:00Z".parse().unwrap();
        for _ in 7..=9 {
            store
                .audit
                .append(AuditEntry { time: "2026-03-01T00:00:00.000Z".to_owned(), ..entry("young") })
                .await
                .unwrap();
        }
        assert_eq!(store.audit.prune(cut).await.unwrap(), 6);
        assert_eq!(store.audit.verify().await.unwrap(), Verification { rows: 3, faults: vec![] });
        assert_eq!(store.audit.page(&CallFilter::default(), None, 9).await.unwrap().calls.len(), 3);

        assert_eq!(tamper(&store, "UPDATE entries SET time = '2020' WHERE id = 7").await, [Edited(7)]);
        assert_eq!(store.audit.prune(cut).await.unwrap(), 0);
        assert_eq!(tamper(&store, "DELETE FROM entries WHERE id = 7").await, [Removed { first: 7, last: 7 }]);
        let as_if_pruned = "DELETE FROM entries; UPDATE tail SET mark = (SELECT mark FROM head)";
        assert_eq!(tamper(&store, as_if_pruned).await, [Removed { first: 1, last: 9 }]);
        store.audit.close().await;

        let store = six_rows(&home).await;
        assert_eq!(store.audit.prune(cut).await.unwrap(), 6);
        assert_eq!(home.open().await.audit.append(entry("later")).await.unwrap(), 7);
        assert_eq!(store.audit.verify().await.unwrap(), Verification { rows: 1, faults: vec![] });
    }
}
