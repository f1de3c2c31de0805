//! Merging a visitor into their account.

use serde_json::{Value, json};

use crate::{
    access::{as_admin, as_user, keyed, token_of},
    app::{eventually, trained},
    database::Database,
    shop::purchase,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_moves_every_row_once_and_later_writes_imports_and_the_deletion_follow() {
    let database = Database::new().await;
    let (app, replica) = (database.serve(&[]).await, database.serve(&[]).await);
    let rating = |user, item, rating, time| json!({"user": user, "item": item, "rating": rating, "timestamp": time});
    app.post(
        "/ratings",
        json!([
            rating("guest", "a", 5, 2),
            rating("me", "a", 1, 1),
            rating("guest", "b", 2, 1),
            rating("me", "b", 4, 2)
        ]),
    )
    .await;
    app.post(
        "/interactions",
        json!([purchase("guest", "c", 3), purchase("me", "c", 3), purchase("guest", "d", 4), purchase("me", "d", 1)]),
    )
    .await;
    app.delete("/interactions/me/d").await;
    let edge = |truster, trustee| json!({"truster": truster, "trustee": trustee});
    app.post("/trust", json!([edge("guest", "me"), edge("guest", "idol"), edge("fan", "guest")])).await;
    app.post(
        "/users",
        json!([{"user": "guest", "attributes": {"city": "Oslo", "age": 1}}, {"user": "me", "attributes": {"age": 30}}]),
    )
    .await;

    for changed in [true, false] {
        assert_eq!(app.post("/users/me/merge", json!({"from": "guest"})).await["changed"], changed);
    }
    assert_eq!(app.refusal("POST /users/fan/merge", json!({"from": "guest"})).await.0, "409 conflict");
    assert_eq!(app.post("/users/guest/merge", json!({"from": "me"})).await["changed"], false);
    replica.post("/interactions", purchase("guest", "e", 5)).await;
    replica.post("/trust", edge("me", "guest")).await;
    database.save("late.csv", "user,item,timestamp\nguest,f,1000000000\n");
    database.run("import --interactions late.csv").unwrap();
    let mut rows = database.rows("").await;
    rows.retain(|row| !["item", "merge", "scale"].iter().any(|kind| row.starts_with(kind)));
    let expected = [
        "purchase me c 3000",
        "purchase me e 5000",
        "purchase me f 1000000000000",
        "rating me a 5 2000",
        "rating me b 4 2000",
        "trust fan me 1",
        "trust me idol 1",
        "user fan {}",
        "user idol {}",
        r#"user me {"age":30,"city":"Oslo"}"#,
    ];
    assert_eq!(rows, expected);
    let counts = json!({"users": 3, "items": 6, "ratings": 2, "interactions": 3, "edges": 2});
    for server in [&app, &replica] {
        eventually("it holds the same rows", async || (server.metrics().await["rows"] == counts).then_some(())).await;
    }

    // A second merge takes the first along, and so does an export.
    app.post("/users/account/merge", json!({"from": "me"})).await;
    assert_eq!(app.get("/users/guest/export").await["merged"], json!(["guest", "me"]));
    database.run("export copy").unwrap();
    let copy = Database::new().await;
    copy.run(&format!("import {}", database.folder.path().join("copy").display())).unwrap();
    assert_eq!(copy.rows("").await, database.rows("").await);

    assert_eq!(app.refusal("DELETE /users/guest", Value::Null).await.0, "409 conflict");
    app.delete("/users/account").await;
    assert_eq!(app.post("/interactions", purchase("guest", "e", 5)).await["ignored"], 1);
    let stored = [database.rows("").await, database.texts("SELECT coalesce(changes, '') FROM tastemaker_log").await]
        .concat()
        .concat();
    assert!(!stored.contains("guest") && !stored.contains("account"), "{stored}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_account_gets_the_list_that_the_visitor_had() {
    let (database, app) = trained(&[]).await;
    app.post("/interactions", json!([purchase("guest", 4, 1_750_000_000), purchase("guest", 10, 1_750_000_060)])).await;
    let before = app.list("/recommend/guest").await;
    app.post("/users/me/merge", json!({"from": "guest"})).await;
    for server in [&app, &database.serve(&[]).await] {
        assert_eq!(
            [server.list("/recommend/me").await, server.list("/recommend/guest").await],
            [before.clone(), before.clone()]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_merges_only_an_id_that_it_can_prove_and_the_visitors_token_reads_nothing_afterwards() {
    let (database, app) = keyed(&[]).await;
    let (me, guest, before) = (as_user(&app, "1"), as_user(&app, "guest"), database.rows("").await);
    for (into, body) in [
        ("1", json!({"from": "2"})),
        ("1", json!({"from": "2", "token": token_of("1")})),
        ("1", json!({"from": "2", "token": "admin-key-of-the-tests"})),
        ("2", json!({"from": "1", "token": token_of("1")})),
    ] {
        assert_eq!(me.refusal(&format!("POST /users/{into}/merge"), body).await.0, "403 forbidden");
    }
    assert_eq!(database.rows("").await, before);

    me.post("/users/1/merge", json!({"from": "guest", "token": token_of("guest")})).await;
    guest.post("/interactions", json!({"user": "guest", "item": "5", "kind": "view"})).await;
    assert_eq!(as_admin(&app).get("/users/1/interactions").await["interactions"][0]["item"], "5");
    assert_eq!(guest.get("/users/guest/export").await["ratings"], json!([]));
    assert_eq!(guest.get("/recommend/guest").await["basis"], "popularity");
    assert_eq!(guest.refusal("DELETE /interactions/guest/5", Value::Null).await.0, "403 forbidden");
    let taking = json!({"from": "other", "token": token_of("other")});
    assert_eq!(guest.refusal("POST /users/guest/merge", taking).await.0, "403 forbidden");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_leaves_each_merge_whole_or_not_begun() {
    const GUESTS: usize = 30;
    let database = Database::new().await;
    let mut server = database.process(&["server.role=serve"]).await;
    let rows = (0..GUESTS).flat_map(|guest| (0..200).map(move |item| purchase(format!("guest-{guest}"), item, 1000)));
    server.post("/interactions", rows.collect()).await;
    let mut merges = tokio::task::JoinSet::new();
    for guest in 0..GUESTS {
        merges.spawn(
            server
                .request(&format!("POST /users/user-{guest}/merge"))
                .json(&json!({"from": format!("guest-{guest}")}))
                .send(),
        );
    }
    assert!(merges.join_next().await.unwrap().unwrap().unwrap().status().is_success());
    server.running.0.kill().unwrap();
    merges.join_all().await;
    let rows = database.rows("").await;
    for guest in 0..GUESTS {
        let count = |start: String| rows.iter().filter(|row| row.starts_with(&start)).count();
        let found =
            [format!("merge guest-{guest} "), format!("purchase user-{guest} "), format!("purchase guest-{guest} ")]
                .map(count);
        assert!([[1, 200, 0], [0, 0, 200]].contains(&found), "{found:?}");
    }
    assert!(rows.iter().any(|row| row.starts_with("merge")));
}
