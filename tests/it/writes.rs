//! A write leaves out the look-ups that the engine can answer, and stores the same rows as one that makes them all.

use serde_json::json;
use tastemaker::{
    domain::{Entity, Id},
    math::Seed,
    store::{Familiar, Outcome, Turn},
};

use crate::{
    commands::{erase, rate},
    database::Database,
};

#[tokio::test]
async fn what_was_known_before_another_commit_is_not_believed() {
    let database = Database::new().await;
    let (store, [a, b, x]) = (database.open().await, ["a", "b", "x"].map(Id::trusted));
    let mark = store.write(&[&rate("a", "y", 1.0, Some(1))]).await.unwrap().logged.unwrap().1.mark;
    store.write(&[&rate("b", "x", 2.0, Some(9)), &erase("a")]).await.unwrap();
    let familiar =
        Familiar { mark, ids: [(Entity::User, &a)].into_iter().collect(), unrated: [(&b, &x)].into_iter().collect() };
    let edits = [&rate("a", "x", 5.0, None), &rate("b", "x", 5.0, Some(8))];
    let written = store.write_in_turn(&edits, Turn { familiar, ..Turn::default() }).await.unwrap();
    assert_eq!(written.outcomes, [Outcome::Ignored, Outcome::Unchanged]);
    assert_eq!(database.rows("rating").await, ["rating b x 2 9"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_clients_on_few_pairs_leave_the_latest_ratings_and_none_without_its_item() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    let client = async |number: usize| {
        let mut random = Seed::new(1).at(number).random();
        for turn in 0..30 {
            let (user, item, second) = (random.below(8), random.below(8), 1_700_000_000 + 40 * turn + number);
            match random.below(8) {
                0 => _ = app.send(&format!("DELETE /items/{item}"), json!(null)).await,
                1 => _ = app.send(&format!("DELETE /ratings/{user}/{item}"), json!(null)).await,
                _ => {}
            }
            let row = |item: String| json!({"user": user, "item": item, "rating": 3, "timestamp": second});
            app.post("/ratings", json!([row(item.to_string()), row("kept".into())])).await;
        }
    };
    futures_util::future::join_all((0..40).map(client)).await;
    let orphans = "SELECT item_id FROM tastemaker_ratings WHERE item_id NOT IN (SELECT id FROM tastemaker_items)";
    assert_eq!(database.texts(orphans).await, [""; 0]);
    let (rows, counts) = (database.rows("rating").await, app.service.read().engine.counts());
    assert_eq!((rows.len(), database.rows("item").await.len()), (counts.ratings, counts.items));
    let latest = rows.iter().filter(|row| row.contains("kept")).filter_map(|row| row.rsplit(' ').next()).max();
    assert_eq!(latest, Some("1700001199000"));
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
