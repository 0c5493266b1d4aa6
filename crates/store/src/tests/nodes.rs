//! Tests several nodes on one database.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use guichet_core::error::Refusal;

use super::{LARGE_QUOTA, TestHome, holder, item, tamper};
use crate::{
    config::StoreConfig,
    nodes::{ClaimMode, ClaimOutcome},
    store::Store,
};

#[tokio::test]
async fn an_item_has_one_holder_among_all_the_takers() {
    for home in TestHome::both().await {
        let stores = [home.open().await, home.open().await];
        let project = "p".parse().unwrap();
        let items = Vec::from_iter((0..200).map(|at| item(at, Some(&at.to_string()))));
        let added =
            join_all(stores.iter().map(|store| store.queues.queue(&project, "q").add(&items, LARGE_QUOTA))).await;
        let mut added = Vec::from_iter(added.into_iter().flat_map(Result::unwrap));
        let drain = async |taker: usize| {
            let queue = stores[taker % 2].queues.queue(&project, "q");
            let mut taken = Vec::new();
            while let Some(item) =
                queue.take(&holder(&project, &taker.to_string()), Duration::from_secs(60)).await.unwrap()
            {
                taken.push(item.id);
            }
            taken
        };
        let mut taken = join_all((0..8).map(drain)).await.concat();
        added.sort_unstable();
        taken.sort_unstable();
        assert_eq!((taken.len(), taken), (200, added));
    }
}

#[tokio::test]
async fn one_node_has_a_claim_until_it_gives_it_up_or_another_insists() {
    let home = TestHome::postgres().await;
    let stores = [home.open().await, home.open().await];
    try_join_all(stores.iter().zip(["a", "b"]).map(|(store, name)| store.nodes.join(name.to_owned()))).await.unwrap();
    let claim = async |store: &Store, name: &str, taking| store.nodes.claim(&[name], taking).await.unwrap();
    for name in (0..20).map(|at| at.to_string()) {
        let claims = join_all(stores.iter().map(|store| claim(store, &name, ClaimMode::IfAbsent))).await;
        assert_eq!(claims.iter().filter(|claim| **claim == ClaimOutcome::Ours).count(), 1, "{claims:?}");
    }
    let [a, b] = &stores;
    claim(a, "x", ClaimMode::IfAbsent).await;
    assert_eq!(claim(b, "x", ClaimMode::Always).await, ClaimOutcome::TakenFrom("a".to_owned()));
    a.nodes.release(&["x"]).await.unwrap();
    assert_eq!(claim(a, "x", ClaimMode::IfAbsent).await, ClaimOutcome::Elsewhere("b".to_owned()));
    b.nodes.release(&["x"]).await.unwrap();
    assert_eq!(claim(a, "x", ClaimMode::IfAbsent).await, ClaimOutcome::Ours);
}

#[tokio::test]
async fn the_first_answer_stands_and_fits_no_other_request() {
    let home = TestHome::postgres().await;
    let Store { approval_requests: requests, database, .. } = home.open().await;
    for id in ["a", "b"] {
        requests.post(id, "{}", true).await.unwrap();
    }
    for (id, answer, is_first) in [("a", "yes", Some(true)), ("a", "no", Some(false)), ("c", "no", None)] {
        assert_eq!(requests.answer(id, answer).await.unwrap(), is_first);
    }
    let copy = "UPDATE requests SET (answer_key, answer_value) = \
                (SELECT answer_key, answer_value FROM requests WHERE id = 'a')";
    tamper(&database, copy).await;
    let mut answers =
        Vec::from_iter(requests.list().await.unwrap().into_iter().map(|posted| (posted.id, posted.answer)));
    answers.sort();
    assert_eq!(answers, [("a".to_owned(), Some("yes".to_owned())), ("b".to_owned(), None)]);
}

#[tokio::test]
async fn a_row_that_the_database_does_not_take_in_time_fails_and_the_log_goes_on() {
    let home = TestHome::postgres().await;
    let store = home.open().await;
    let other = home.open().await;
    let held = other.database.begin(&["audit"]).await.unwrap();
    let row = || crate::audit::AuditEntry::refusal("tool", Refusal::Denied.into());
    assert!(store.audit.append(row()).await.unwrap_err().to_string().contains("does not answer"));
    held.commit().await.unwrap();
    assert_eq!(store.audit.append(row()).await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_that_start_together_on_an_empty_database_all_come_up() {
    let home = TestHome::postgres().await;
    let keeper = home.open().await;
    for _ in 0..10 {
        tamper(&keeper.database, "DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
        let blobs = tempfile::tempdir().unwrap();
        let backing =
            StoreConfig { blob_url: Some(format!("file://{}", blobs.path().display())), ..home.backing.clone() };
        let start = async |_| {
            let home = tempfile::tempdir().unwrap();
            let store = Store::open(home.path(), &backing).await.unwrap();
            store.check_blobs().await.unwrap();
            (home, store)
        };
        let nodes = join_all((0..3).map(start)).await;
        let looks = async {
            while nodes[0].1.last_blob_url().await.unwrap().is_none() {
                nodes[0].1.check_blobs().await.unwrap();
            }
        };
        let (adopted, ()) = tokio::join!(join_all(nodes.iter().map(|(_, store)| store.adopt_blobs())), looks);
        for result in adopted {
            result.unwrap();
        }
    }
}

#[tokio::test]
async fn a_row_survives_a_crash_of_a_database_that_is_set_to_commit_lazily() {
    let mut home = TestHome::postgres().await;
    let settings = "ALTER SYSTEM SET wal_writer_delay = '10s'; ALTER SYSTEM SET synchronous_commit = off; \
                    SELECT pg_reload_conf()";
    tamper(&home.open().await.database, settings).await;
    let store = home.open().await;
    let id =
        store.audit.append_synced(crate::audit::AuditEntry::refusal("tool", Refusal::Denied.into())).await.unwrap();
    let postgres = home.postgres.as_mut().unwrap();
    postgres.crash();
    postgres.come_back().await;
    assert!(home.open().await.audit.call(id).await.unwrap().is_some());
}
