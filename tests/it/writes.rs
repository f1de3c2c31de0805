//! A write leaves out the look-ups that the engine can answer, and stores the same rows as one that makes them all.

use futures_util::future::join_all;
use serde_json::json;
use tastemaker::{
    domain::{Entity, Id},
    store::{KnownRows, Outcome},
};

use crate::{
    app::ratings,
    commands::{erase, rate},
    database::Database,
};

#[tokio::test]
async fn what_was_known_before_another_commit_is_not_believed() {
    let database = Database::new().await;
    let (store, [a, b, x]) = (database.open().await, ["a", "b", "x"].map(Id::trusted));
    let mark = store.write(&[&rate("a", "y", 1.0, Some(1))]).await.unwrap().logged.unwrap().1.mark;
    store.write(&[&rate("b", "x", 2.0, Some(9)), &erase("a")]).await.unwrap();
    let known =
        KnownRows { mark, ids: [(Entity::User, &a)].into_iter().collect(), unrated: [(&b, &x)].into_iter().collect() };
    let edits = [&rate("a", "x", 5.0, None), &rate("b", "x", 5.0, Some(8))];
    let written = store.write_knowing(&edits, known).await.unwrap();
    assert_eq!(written.outcomes, [Outcome::Ignored, Outcome::Unchanged]);
    assert_eq!(database.rows("rating").await, ["rating b x 2 9"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_clients_on_few_pairs_leave_the_latest_rating_of_each() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    let (users, clients, turns) = (8, 40, 10);
    let client = async |number: usize| {
        for turn in 0..turns {
            let row = json!({"user": number % users, "item": "x", "rating": 3, "timestamp": clients * turn + number});
            app.post("/ratings", row).await;
        }
    };
    join_all((0..clients).map(client)).await;
    let latest = (0..users).map(|user| format!("rating {user} x 3 {}000", clients * turns - users + user));
    assert_eq!(database.rows("rating").await, Vec::from_iter(latest));
}

/// Each round has an item of its own, so that no later write mends what a race broke.
#[tokio::test(flavor = "multi_thread")]
async fn a_deletion_that_races_with_writes_leaves_no_older_rating_and_no_rating_without_its_item() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    for item in 0..40 {
        let old = json!({"user": "old", "item": item, "rating": 3, "timestamp": 1_700_000_000});
        app.post("/ratings", old.clone()).await;
        let deletion = if item % 4 == 0 { format!("/ratings/old/{item}") } else { format!("/items/{item}") };
        let request = async |turn: usize| match turn {
            _ if turn == item % 12 => app.delete(&deletion).await,
            _ if turn.is_multiple_of(2) => assert_eq!(app.post("/ratings", old.clone()).await["changed"], 0),
            _ => assert_eq!(app.post("/ratings", ratings(&turn.to_string(), [item], 4.0)).await["changed"], 1),
        };
        join_all((0..16).map(request)).await;
    }
    let orphans = "SELECT item_id FROM tastemaker_ratings WHERE item_id NOT IN (SELECT id FROM tastemaker_items)";
    assert_eq!(database.texts(orphans).await, [""; 0]);
    assert_eq!(database.rows("rating old").await, [""; 0]);
    let counts = app.service.read().engine.state.counts();
    assert_eq!(
        (database.rows("rating").await.len(), database.rows("item").await.len()),
        (counts.ratings, counts.items)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rating_that_was_inserted_by_hand_can_be_replaced() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    assert_eq!(app.rate("a", "x").await, Some(200));
    database.execute("INSERT INTO tastemaker_ratings VALUES ('a', 'y', 1, 5, 1)").await;
    app.post("/ratings", json!({"user": "a", "item": "y", "rating": 2, "timestamp": 1_700_000_000})).await;
    assert_eq!(database.rows("rating a y").await, ["rating a y 2 1700000000000"]);
}
