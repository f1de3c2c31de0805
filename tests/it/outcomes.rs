//! Impressions, what is credited to them, rotation, exploration and the live measure of lists.

use serde_json::{Value, json};
use tastemaker::{domain::Time, math::Seed};

use crate::{
    access::{as_admin, as_user, keyed},
    app::{Client, eventually, ids, trained},
    database::Database,
};

pub fn shown(list: &Value, user: &str) -> Value {
    json!({"recommendation": list["id"], "user": user, "items": ids(list)})
}

async fn totals(app: &Client) -> Value {
    app.get("/scenarios/home/outcomes").await["total"].take()
}

pub fn counted(impressions: i64, clicks: i64, conversions: i64, value: f64) -> Value {
    json!({"impressions": impressions, "clicks": clicks, "conversions": conversions, "value": value})
}

#[tokio::test(flavor = "multi_thread")]
async fn totals_are_exact_after_retries_a_kill_a_merge_and_a_deletion_and_agree_on_two_replicas() {
    let (database, replica) = trained(&[]).await;
    let mut server = database.process(&["training.schedule=off"]).await;
    server.put("/scenarios/home", json!({"n": 4})).await;
    let list = server.get("/recommend/guest?scenario=home").await;
    let (items, now) = (ids(&list), || Time::now().0);
    let event =
        |item: &str, kind, time| json!({"user": "guest", "item": item, "kind": kind, "timestamp": time, "value": 10.1});
    server.post("/interactions", event(&items[3], "purchase", now() - 5000)).await;
    assert_eq!(totals(&server).await, counted(0, 0, 0, 0.0), "issuing an id stores nothing");

    let first_two = json!({"recommendation": list["id"], "user": "guest", "items": items[..2]});
    let mut changed = Vec::new();
    for (to, report) in [(&*server, &first_two), (&*replica, &first_two), (&*replica, &shown(&list, "guest"))] {
        changed.push(to.post("/impressions", report.clone()).await["changed"].take());
    }
    assert_eq!(changed, [1, 0, 1]);
    let mut by_id = event("170", "purchase", now());
    by_id["recommendation"] = list["id"].clone();
    let events = json!([
        event(&items[0], "view", now()),
        event(&items[0], "view", now() + 1),
        event(&items[2], "purchase", now()),
        event(&items[1], "dismiss", now()),
        event("171", "purchase", now()),
        by_id,
    ]);
    server.post("/interactions", events.clone()).await;
    // The events are stored, and have yet to be credited.
    server.running.0.kill().unwrap();
    let server = database.serve(&[]).await;
    server.post("/interactions", events.clone()).await;
    server.post("/impressions", shown(&list, "guest")).await;
    assert_eq!([totals(&server).await, totals(&replica).await], [(); 2].map(|()| counted(1, 1, 2, 20.2)));

    server.post("/users/me/merge", json!({"from": "guest"})).await;
    replica.post("/interactions", events).await;
    server.post("/impressions", shown(&list, "me")).await;
    assert_eq!(totals(&server).await, counted(1, 1, 2, 20.2));
    let returned = json!({"user": "me", "item": items[2], "kind": "purchase", "quantity": -1, "value": 0.2});
    server.post("/interactions", json!([returned, {"user": "me", "item": items[3], "kind": "view"}])).await;
    assert_eq!(totals(&replica).await, counted(1, 2, 2, 20.0));
    assert_eq!(server.get("/users/me/export").await["impressions"].as_array().unwrap().len(), 2);

    server.delete("/users/me").await;
    assert_eq!(server.post("/impressions", shown(&list, "guest")).await["changed"], 0);
    assert_eq!([totals(&server).await, totals(&replica).await], [(); 2].map(|()| counted(1, 2, 2, 20.0)));
    assert!(
        database
            .texts("SELECT user_id FROM tastemaker_impressions UNION SELECT user_id FROM tastemaker_credits")
            .await
            .is_empty()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn raw_rows_go_after_their_time_and_totals_stay_through_a_stop_and_an_export() {
    let (database, app) = trained(&[]).await;
    app.put("/scenarios/home", json!({"record": true})).await;
    let list = app.get("/recommend/1?scenario=home").await;
    app.get("/popular?scenario=home").await;
    assert_eq!(app.refusal("GET /popular?record=true", Value::Null).await.0, "400 invalid_parameter");
    app.stop().await;
    assert_eq!(database.texts("SELECT user_id FROM tastemaker_impressions").await, ["1"]);

    let app = database.serve(&["outcomes.keep=1ms"]).await;
    eventually("the raw row is gone", async || {
        database.texts("SELECT user_id FROM tastemaker_impressions").await.is_empty().then_some(())
    })
    .await;
    assert_eq!(app.post("/impressions", shown(&list, "1")).await["ignored"], 1);
    database.run("export copy").unwrap();
    let copy = Database::new().await;
    for _ in 0..2 {
        copy.run(&format!("import {}", database.folder.path().join("copy").display())).unwrap();
    }
    assert_eq!([totals(&app).await, totals(&*copy.serve(&[]).await).await], [(); 2].map(|()| counted(1, 0, 0, 0.0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_can_neither_forge_an_id_nor_use_another_users() {
    let (_database, app) = keyed(&[]).await;
    let (me, theirs) = (as_user(&app, "1"), as_user(&app, "2").get("/popular").await);
    let mine = me.get("/recommend/1").await;
    let id = mine["id"].as_str().unwrap();
    let altered = (0..id.len()).map(|place| {
        format!("{}{}{}", &id[..place], if &id[place..=place] == "A" { 'Q' } else { 'A' }, &id[place + 1..])
    });
    for forged in altered.chain([theirs["id"].as_str().unwrap().into(), "x".into()]) {
        let report = json!({"recommendation": forged, "user": "1", "items": ["1"]});
        assert_eq!(me.refusal("POST /impressions", report).await.0, "400 invalid_recommendation");
    }
    let click = json!({"user": "1", "item": "1", "kind": "view", "recommendation": theirs["id"]});
    assert_eq!(me.refusal("POST /interactions", click).await.0, "400 invalid_recommendation");
    assert_eq!(me.refusal("POST /impressions", shown(&theirs, "2")).await.0, "403 forbidden");
    me.post("/impressions", shown(&mine, "1")).await;
    assert_eq!(as_admin(&app).get("/outcomes").await["total"], counted(1, 0, 0, 0.0));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ignored_item_gives_way_on_every_replica_but_a_clicked_one_stays_and_pages_still_fit() {
    let (database, app) = trained(&[]).await;
    let (replica, path) = (database.serve(&[]).await, "/recommend/1?rank_by=popularity");
    let (before, others) = (app.list(path).await, app.list("/recommend/2").await);
    for _ in 0..12 {
        let list = app.get(path).await;
        app.post("/impressions", json!({"recommendation": list["id"], "user": "1", "items": before[..2]})).await;
    }
    assert_eq!(app.list("/recommend/2").await, others);
    app.post("/interactions", json!({"user": "1", "item": before[1], "kind": "view"})).await;
    for server in [&app, &replica, &database.serve(&[]).await] {
        let has_rotated = async || {
            Some(server.list(path).await).filter(|list| !list.contains(&before[0]) && list.contains(&before[1]))
        };
        eventually("only the ignored item has given way", has_rotated).await;
    }
    for _ in 0..6 {
        let (whole, mut paged) = (app.list("/recommend/3?n=20").await, Vec::new());
        for offset in [0, 10] {
            let page = app.get(&format!("/recommend/3?offset={offset}")).await;
            app.post("/impressions", shown(&page, "3")).await;
            paged.extend(ids(&page));
        }
        assert_eq!(paged, whole);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn explore_gives_its_share_to_new_items_until_each_has_had_its_trial() {
    let (_database, app) = trained(&[]).await;
    app.post("/items", (0..4).map(|item| json!({"item": format!("new-{item}")})).collect()).await;
    let candidates =
        Vec::from_iter((1..=12).map(|item| item.to_string()).chain((0..4).map(|item| format!("new-{item}"))));
    let mut trials = std::collections::BTreeMap::<String, usize>::new();
    for user in 0..260 {
        let list = app
            .post("/recommend", json!({"user": format!("visitor-{user}"), "candidates": candidates, "explore": 0.2}))
            .await;
        let explored =
            Vec::from_iter(list["items"].as_array().unwrap().iter().filter(|listed| listed["explored"] == true));
        assert!(explored.len() == 2 || user > 100, "{list}");
        explored.iter().for_each(|listed| *trials.entry(listed["item"].as_str().unwrap().into()).or_default() += 1);
        app.post("/impressions", shown(&list, &format!("visitor-{user}"))).await;
    }
    assert_eq!(Vec::from_iter(trials.into_values()), [100; 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_list_alarm_is_quiet_while_users_behave_as_before_and_rises_when_item_ids_are_shuffled() {
    const ITEMS: usize = 200;
    let (database, mut random, mut time) = (Database::new().await, Seed::new(5).random(), 1_700_000_000);
    let mut sessions = |users: std::ops::Range<usize>, named: &[usize]| -> Value {
        let visits = users.flat_map(|user| {
            let first = random.below(ITEMS);
            (0..4).map(move |step| (user, named[(first + step) % ITEMS]))
        });
        let row = |(user, item)| {
            time += 600;
            json!({"user": user, "item": item, "kind": "view", "timestamp": time})
        };
        visits.map(row).collect()
    };
    let (app, mut named) = (database.serve(&[]).await, Vec::from_iter(0..ITEMS));
    app.post("/interactions", sessions(0..1500, &named)).await;
    app.until_serving(1).await;
    app.post("/interactions", sessions(1500..1600, &named)).await;
    let healthy = app.metrics().await;
    let rate = |list: &str| healthy["live_hit_rate"][list].as_f64().unwrap();
    assert!(healthy["list_alarm"] == false && rate("lists") > 0.6 && rate("bestsellers") < 0.2, "{healthy}");

    Seed::new(6).random().shuffle(&mut named);
    let mut next = 1600;
    let is_raised = async || {
        next += 20;
        app.post("/interactions", sessions(next - 20..next, &named)).await;
        (app.metrics().await["list_alarm"] == true).then_some(())
    };
    eventually("the alarm is raised", is_raised).await;
    let text = app.get("/metrics").await;
    crate::commands::assert_says(
        text.as_str().unwrap(),
        &["tastemaker_list_alarm 1", "tastemaker_live_hit_rate{list=\"bestsellers\"}"],
    );
}
