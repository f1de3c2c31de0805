//! What must always hold, whatever the model: writes show at once, their order does not matter, and reads need no database.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::app::{Client, eventually, ids, ratings, trained};

#[tokio::test(flavor = "multi_thread")]
async fn a_write_shows_in_the_next_read_and_on_another_replica_within_a_second() {
    let (database, app) = trained(&[]).await;
    let (replica, mut delays) = (database.serve(&["server.role=serve"]).await, Vec::new());
    for round in 0..9 {
        let item = app.list("/recommend/1").await.remove(0);
        match round % 3 {
            0 => _ = app.post("/ratings", ratings("1", [&item], 4.0)).await,
            1 => _ = app.post("/interactions", json!({"user": "1", "item": item, "kind": "dismiss"})).await,
            _ => app.delete(&format!("/items/{item}")).await,
        }
        let answered = Instant::now();
        let has_left = async |app: &Client| !app.list("/recommend/1?n=1000").await.contains(&item);
        assert!(has_left(&app).await, "round {round}");
        eventually("the replica follows", async || has_left(&replica).await.then_some(())).await;
        delays.push(answered.elapsed());
    }
    // The median, since other tests share the cores.
    delays.sort();
    assert!(delays[delays.len() / 2] < Duration::from_secs(1), "{delays:?}");
}

/// Old and new users and items, with baskets, repeats and ratings that share a time.
fn writes() -> Vec<(&'static str, Value)> {
    let (users, items) = (["1", "2", "new", "newer"], ["3", "9", "fresh", "15", "fresher", "4"]);
    let mut writes = Vec::new();
    for (number, user) in users.into_iter().enumerate() {
        for step in 0..8 {
            let (item, time) = (items[(number + step) % items.len()], 1_750_000_000 + 60 * (step / 3));
            let kind = ["view", "purchase"][step % 2];
            writes.push(("/interactions", json!({"user": user, "item": item, "kind": kind, "timestamp": time})));
            if step % 3 < 2 {
                writes
                    .push(("/ratings", json!({"user": user, "item": item, "rating": 5 - step % 5, "timestamp": time})));
            }
        }
        writes.push(("/trust", json!({"truster": "newest", "trustee": user})));
    }
    writes
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_rows_in_the_opposite_order_give_the_same_answers() {
    let answers = async |writes: Vec<(&str, Value)>| {
        let ((_database, app), mut figures) = (trained(&[]).await, BTreeMap::new());
        for (path, row) in writes {
            app.post(path, row).await;
        }
        let lists = ["1", "2", "7", "new", "newer", "newest"].map(|user| format!("recommend/{user}"));
        for path in lists.iter().map(String::as_str).chain(["popular", "items/3/similar", "items/fresh/similar"]) {
            for entry in app.get(&format!("/{path}?n=1000")).await["items"].as_array().unwrap() {
                for field in ["score", "predicted_rating"] {
                    figures.extend(
                        entry[field].as_f64().map(|figure| (format!("{path} {} {field}", entry["item"]), figure)),
                    );
                }
            }
        }
        figures
    };
    let (forward, backward) = tokio::join!(answers(writes()), answers(writes().into_iter().rev().collect()));
    assert!(forward.len() > 2000 && forward.keys().eq(backward.keys()));
    for (name, figure) in forward {
        assert!((figure - backward[&name]).abs() < 1e-3, "{name}: {figure} against {}", backward[&name]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_and_predictions_need_no_database() {
    let (_database, app) = trained(&[]).await;
    let answers = async || {
        let mut lists = vec![ids(&app.post("/recommend", json!({"ratings": [{"item": "1", "rating": 5}]})).await)];
        for path in ["/recommend/1?explain=true&with=genres:Action", "/popular", "/items/1/similar"] {
            lists.push(app.list(path).await);
        }
        let others = [app.get("/users/1").await, app.get("/items/1").await, app.get("/users/1/similar").await];
        (lists, others, (app.predict("1", "2").await * 100.0).round())
    };
    let before = answers().await;
    app.service.store.close().await;
    // The writer has connections of its own, and is refused only once the follower has noticed.
    eventually("the follower notices", async || (!app.service.status().database_up).then_some(())).await;
    assert_eq!(app.metrics().await["database_up"], false);
    assert_eq!(app.rate("1", "2").await, Some(503));
    assert_eq!(answers().await, before);
}
