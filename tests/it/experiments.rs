//! Experiments, from their start to the adoption of a winner.

use serde_json::{Value, json};

use crate::{
    app::{Client, eventually, genre, ids, trained},
    commands::assert_says,
    database::Database,
    outcomes::shown,
};

async fn start(app: &Client) -> Value {
    app.put("/scenarios/home", json!({"n": 3, "with": ["year:1980.."]})).await;
    let variants = json!([{"name": "control", "share": 0.5, "parameters": {"rank_by": "popularity"}},
                          {"name": "drama", "share": 0.5, "parameters": {"with": ["genres:Drama"]}}]);
    let design = json!({"scenario": "home", "goal": "purchase", "variants": variants});
    app.put("/experiments/launch", design.clone()).await;
    design
}

/// Each variant's users and conversions.
async fn counts(app: &Client) -> Vec<[u64; 2]> {
    let results = app.get("/experiments/launch").await;
    results["variants"]
        .as_array()
        .unwrap()
        .iter()
        .map(|variant| ["users", "converted"].map(|count| variant[count].as_u64().unwrap()))
        .collect()
}

fn bought(user: &str) -> Value {
    json!({"user": user, "item": "1", "kind": "purchase", "value": 4})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_better_variant_wins_on_every_replica_and_is_adopted() {
    let (database, app) = trained(&[]).await;
    let design = start(&app).await;
    let (replica, mut expected, mut reports, mut purchases) =
        (database.serve(&[]).await, vec![[0; 2]; 2], Vec::new(), Vec::new());
    // A purchase before the first impression is no conversion.
    app.post(
        "/interactions",
        (0..300)
            .map(
                |user| json!({"user": format!("u{user}"), "item": "2", "kind": "purchase", "timestamp": 1_750_000_000}),
            )
            .collect(),
    )
    .await;
    for user in (0..300).map(|user| format!("u{user}")) {
        let (list, again) = (
            app.get(&format!("/recommend/{user}?scenario=home")).await,
            replica.get(&format!("/items/9/together?scenario=home&user={user}")).await,
        );
        let variant = usize::from(list["variant"] == "drama");
        assert!(
            list["variant"] == again["variant"] && (variant == 0 || ids(&list).iter().all(|item| genre(item) == 2))
        );
        expected[variant][0] += 1;
        if expected[variant][0] % [10, 2][variant] == 0 {
            expected[variant][1] += 1;
            purchases.push(bought(&user));
        }
        reports.extend([shown(&list, &user), shown(&again, &user)]);
    }
    assert_eq!(counts(&app).await, [[0; 2]; 2]);
    app.post("/impressions", reports.into()).await;
    assert_eq!(app.get("/experiments/launch").await["winner"], Value::Null);
    replica.post("/interactions", purchases.into()).await;
    assert_eq!([counts(&app).await, counts(&replica).await], [expected.clone(), expected.clone()]);
    let results = app.put("/experiments/launch", design.clone()).await;
    let drama = &results["variants"][1];
    assert!(
        results["winner"] == "drama" && results["warning"].is_null() && drama["lift_interval"][0].as_f64() > Some(0.0),
        "{results}"
    );
    assert_eq!(drama["value_per_user"], 4.0 * expected[1][1] as f64 / expected[1][0] as f64);
    assert_says(app.get("/dashboard/experiments").await.as_str().unwrap(), &["“drama” wins", "<svg"]);

    database.run("export copy").unwrap();
    let copy = Database::new().await;
    copy.run(&format!("import {}", database.folder.path().join("copy").display())).unwrap();
    assert_eq!(counts(&*copy.serve(&[]).await).await, expected);

    for (line, body) in [("PUT /experiments/second", design), ("DELETE /scenarios/home", Value::Null)] {
        assert_eq!(app.refusal(line, body).await.0, "409 conflict");
    }
    assert_eq!(
        app.refusal("POST /experiments/launch/stop", json!({"adopt": "other"})).await.0,
        "400 invalid_experiment"
    );
    for _ in 0..2 {
        assert_eq!(replica.post("/experiments/launch/stop", json!({"adopt": "drama"})).await["state"], "stopped");
    }
    assert_eq!(replica.get("/scenarios/home").await, json!({"n": 3, "with": ["year:1980..", "genres:Drama"]}));
    eventually("no variant is served", async || {
        app.get("/recommend/u1?scenario=home").await["variant"].is_null().then_some(())
    })
    .await;
    app.post("/interactions", (0..300).map(|user| bought(&format!("u{user}"))).collect()).await;
    assert_eq!(counts(&app).await, expected, "a stopped experiment stays as it was");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_visitor_keeps_their_variant_on_signing_in_and_counts_once_until_they_are_deleted() {
    let (database, app) = trained(&[]).await;
    start(&app).await;
    let mut variants = Vec::new();
    for number in 0..20 {
        let (guest, user) = (format!("guest-{number}"), format!("user-{number}"));
        let before = app.get(&format!("/recommend/{guest}?scenario=home&record=true")).await["variant"].take();
        app.post(&format!("/users/{user}/merge"), json!({"from": guest})).await;
        assert_eq!(app.get(&format!("/recommend/{user}?scenario=home&record=true")).await["variant"], before);
        app.post("/interactions", bought(&user)).await;
        variants.push(before);
    }
    let restarted = database.serve(&[]).await;
    for (number, variant) in variants.iter().enumerate() {
        assert_eq!(&restarted.get(&format!("/recommend/user-{number}?scenario=home")).await["variant"], variant);
    }
    let expected = |variants: &[Value]| {
        ["control", "drama"].map(|name| [variants.iter().filter(|variant| *variant == name).count() as u64; 2])
    };
    assert_eq!(counts(&app).await, expected(&variants));
    app.delete("/users/user-0").await;
    assert_eq!(counts(&restarted).await, expected(&variants[1..]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_variant_that_reports_no_impressions_brings_a_warning_and_a_bad_design_is_refused() {
    let (_database, app) = trained(&[]).await;
    let (design, mut reports) = (start(&app).await, Vec::new());
    for user in (1..=200).map(|user| user.to_string()) {
        let list = app.get(&format!("/recommend/{user}?scenario=home")).await;
        reports.extend((list["variant"] == "drama").then(|| shown(&list, &user)));
    }
    app.post("/impressions", reports.into()).await;
    assert_says(app.post("/experiments/launch/stop", Value::Null).await["warning"].as_str().unwrap(), &["not split"]);
    for (pointer, value, cause) in [
        ("/goal", json!("wish"), "goal: kind"),
        ("/scenario", json!("nowhere"), "no scenario"),
        ("/variants/0/share", json!(0.9), "add up to 1"),
        ("/variants/0/name", json!("drama"), "two variants"),
        ("/variants/1/parameters", json!({"with": ["genre:Drama"]}), "variant \"drama\""),
        ("/variants", json!([{"name": "alone"}]), "from 2 to 10"),
    ] {
        let mut bad = design.clone();
        *bad.pointer_mut(pointer).unwrap() = value;
        assert_says(&app.refusal("PUT /experiments/second", bad).await.1, &[cause]);
    }
}
