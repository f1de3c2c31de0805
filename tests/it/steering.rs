//! Boosts, pins and scenarios, and filters that cannot apply.

use serde_json::{Value, json};
use tastemaker::domain::Time;

use crate::{
    access::{KEYS, as_admin, as_user, keyed},
    app::{ITEMS, eventually, genre, ids, ratings, trained},
    commands::assert_says,
    database::Database,
};

#[tokio::test(flavor = "multi_thread")]
async fn boosts_multiply_scores_and_pins_lead_but_neither_brings_back_what_was_ruled_out() {
    let (_database, app) = trained(&[]).await;
    for route in [
        "/recommend/1?",
        "/recommend/stranger?",
        "/recommend/1?basket=8&",
        "/items/1/similar?",
        "/popular?window=9999d&",
    ] {
        let plain = app.get(&format!("{route}n=1000")).await;
        let (all, fifth) = (ids(&plain), &plain["items"][4]);
        let boosted = app.get(&format!("{route}boost=item:{}*1000&explain=true", all[4])).await;
        let ratio = boosted["items"][0]["score"].as_f64().unwrap() / fifth["score"].as_f64().unwrap();
        assert!(ids(&boosted)[0] == all[4] && (ratio - 1000.0).abs() < 1.0, "{route}: {ratio}");
        assert_eq!(boosted["items"][0]["explanation"]["boost"], 1000.0);
        assert!(
            app.list(&format!("{route}boost=genres:Horror*1000000&n=3")).await.iter().all(|item| genre(item) == 3),
            "{route}"
        );
        assert!(
            app.list(&format!("{route}boost=genres:Action*0.0001")).await.iter().all(|item| genre(item) != 0),
            "{route}"
        );

        let last = all.last().unwrap();
        let query = format!("{route}pin={last}&pin=unknown&pin={last}&boost=genres:Drama*3&explore=0.2");
        let whole = app.get(&format!("{query}&n=30")).await;
        assert_eq!((&whole["items"][0]["item"], &whole["items"][0]["pinned"]), (&json!(last), &json!(true)));
        let mut paged = Vec::new();
        for offset in [0, 10, 20] {
            paged.extend(app.list(&format!("{query}&offset={offset}")).await);
        }
        assert_eq!(paged, ids(&whole), "{route}");
    }
    let unseen = app.list("/recommend/1?with=genres:Horror").await;
    app.post("/interactions", json!({"user": "1", "item": unseen[0], "kind": "dismiss"})).await;
    app.ok(&format!("PATCH /items/{}", unseen[1]), json!({"attributes": {"available": false}})).await;
    let pins: String = unseen[..3].iter().map(|item| format!("&pin={item}&boost=item:{item}*1000")).collect();
    let list = app.list(&format!("/recommend/1?n=1000&exclude={}{pins}", unseen[2])).await;
    assert!(unseen[..3].iter().all(|item| !list.contains(item)));
    for boost in ["genres:Drama", "genres:Drama*0", "genres:Drama*-1", "genres:Drama*NaN", "*3"] {
        assert_eq!(
            app.refusal(&format!("GET /popular?boost={boost}"), Value::Null).await.0,
            "400 invalid_filter",
            "{boost}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_narrows_a_scenario_but_cannot_loosen_it_or_see_a_campaign_early() {
    let (_database, app) = trained(&[&KEYS[..], &["access.public_attributes=genres"]].concat()).await;
    let (admin, me, next_year) = (as_admin(&app), as_user(&app, "stranger"), Time::now().0 / 1000 + 365 * 86_400);
    let pins = json!([{"item": "2", "from": next_year}, {"item": "8", "until": "2020-01-01"}]);
    let scenario = json!({"n": 5, "with": ["genres:Action", "genres:Comedy", "year:1980.."], "boost": ["genres:Comedy*0.0001"], "pin": pins});
    assert_eq!(admin.put("/scenarios/home", scenario.clone()).await, scenario);

    let list = me.get(&format!("/recommend/stranger?scenario=home&at={next_year}&attributes=true")).await;
    assert!(
        ids(&list).len() == 5 && ids(&list).iter().all(|item| genre(item) == 0) && !list.to_string().contains("year"),
        "{list}"
    );
    assert_eq!(admin.list(&format!("/recommend/stranger?scenario=home&at={next_year}")).await[0], "2");
    assert!(
        me.list("/popular?scenario=home&with=genres:Comedy&with=genres:Drama&n=3")
            .await
            .iter()
            .all(|item| genre(item) == 1)
    );
    assert!(ids(&me.post("/recommend", json!({"scenario": "home", "candidates": ["3"]})).await).is_empty());
    for query in ["n=6", "include_seen=true", "boost=genres:Comedy*1000", "pin=2"] {
        assert_eq!(
            me.refusal(&format!("GET /popular?scenario=home&{query}"), Value::Null).await.0,
            "403 forbidden",
            "{query}"
        );
        admin.get(&format!("/popular?scenario=home&{query}")).await;
    }
    assert_eq!(me.refusal("GET /popular?boost=year:1990..*9", Value::Null).await.0, "403 forbidden");
    assert_eq!(me.refusal("GET /popular?scenario=hom", Value::Null).await.0, "404 not_found");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_scenario_is_refused_when_stored_and_a_good_one_reaches_replicas_and_exports() {
    let (database, app) = trained(&[]).await;
    for (scenario, cause) in [
        (json!({"with": ["genres"]}), "name:value"),
        (json!({"with": ["genre:Drama"]}), "did you mean \"genres\""),
        (json!({"boost": [{"with": "genres:1..5", "factor": 2, "from": "2100-01-01"}]}), "holds text"),
        (json!({"boost": [{"with": "genres:Drama", "factor": 2, "form": "2100-01-01"}]}), "an object of"),
        (json!({"pin": [{"item": "1", "from": "2030-01-02", "until": "2030-01-01"}]}), "before"),
        (json!({"pin": ["nothing"]}), "no item"),
        (json!({"n": 5000}), "list_length"),
        (json!({"explore": 2}), "share"),
        (json!({"window": "7d", "rank_by": "rating"}), "rank_by"),
        (json!({"scenario": "other"}), "cannot be stored"),
        (json!({"user": "1"}), "unknown field"),
    ] {
        let (refusal, message) = app.refusal("PUT /scenarios/home", scenario).await;
        assert!(refusal.starts_with("400"), "{refusal}");
        assert_says(&message, &[cause]);
    }
    assert_eq!(app.get("/scenarios").await, json!({"scenarios": {}}));

    let (replica, scenario) = (database.serve(&[]).await, json!({"n": 3, "with": ["genres:Drama"]}));
    app.put("/scenarios/home", scenario.clone()).await;
    eventually("the replica has it", async || {
        (replica.send("GET /scenarios/home", Value::Null).await.1 == scenario).then_some(())
    })
    .await;
    assert_eq!(replica.list("/recommend/1?scenario=home").await, app.list("/recommend/1?n=3&with=genres:Drama").await);

    database.run("export copy").unwrap();
    let other = Database::new().await;
    other.run(&format!("import {}", database.folder.path().join("copy").display())).unwrap();
    assert_eq!(other.serve(&[]).await.get("/scenarios/home").await, scenario);

    database
        .run("export mail --recommendations 2 --scenario home --segment club:Horror --segment club:Action")
        .unwrap();
    let mail = database.load("mail/recommendations.csv");
    let rows: Vec<Vec<&str>> = mail.lines().skip(1).map(|line| line.split(',').collect()).collect();
    assert!(rows.len() == 2 * 80 && rows.iter().all(|row| genre(row[2]) == 2), "{mail}");
    app.post("/impressions", json!({"recommendation": rows[0][7], "user": rows[0][0], "items": [rows[0][2]]})).await;
    assert_says(
        &database.run("export mail --recommendations 2 --segment clubs:Horror").unwrap_err(),
        &["did you mean \"club\""],
    );

    app.delete("/scenarios/home").await;
    assert_eq!(app.refusal("GET /recommend/1?scenario=home", Value::Null).await.0, "404 not_found");
}

#[tokio::test(flavor = "multi_thread")]
async fn ranges_cover_dates_flags_and_spelled_numbers_and_a_filter_that_cannot_apply_says_why() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    let items = [
        json!({"added": "2024-03-31T23:00:00Z", "size": "12", "stock": true, "colour": "red", "sale": true, "price": 3}),
        json!({"added": "2024-04-01", "size": "XL", "stock": false, "colour": "blue", "price": 4}),
    ];
    app.post(
        "/items",
        (0..).zip(items).map(|(item, attributes)| json!({"item": item, "attributes": attributes})).collect(),
    )
    .await;
    for term in ["added:2024-01-01..2024-03-31", "added:2024-03-31", "size:10..20", "stock:1..", "stock:true"] {
        assert_eq!(app.list(&format!("/popular?with={term}")).await, ["0"], "{term}");
    }
    for (query, cause) in [
        ("with=color:red", "did you mean \"colour\""),
        ("without=colour:1..5", "holds text"),
        ("with=price:cheap", "holds numbers"),
        ("with=price:1..2o", "holds numbers"),
        ("with=added:2020..2024", "holds dates"),
        ("max_per=brand:1", "no item has had"),
    ] {
        let (refusal, message) = app.refusal(&format!("GET /popular?{query}"), Value::Null).await;
        assert_eq!(refusal, "400 invalid_filter");
        assert_says(&message, &[cause]);
    }
    // The end of a sale must not break its row, even after a restart.
    app.ok("PATCH /items/0", json!({"attributes": {"sale": null}})).await;
    app.stop().await;
    let over = database.serve(&[]).await.get("/popular?with=sale:true").await;
    assert!(ids(&over).is_empty() && over["notice"].is_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn reasons_name_only_friends_who_share_and_a_user_can_see_and_remove_their_followers() {
    let (_database, app) = keyed(&[]).await;
    let (admin, item) = (as_admin(&app), ITEMS.to_string());
    let sharing = |user, name| json!({"user": user, "attributes": {"shares_likes": true, "name": name}});
    admin
        .post(
            "/users",
            json!([sharing("open", "Open"), sharing("frank", "Frank"), {"user": "shy", "attributes": {"name": "Shy"}}]),
        )
        .await;
    for user in ["open", "frank", "shy"] {
        admin.post("/ratings", ratings(user, [&item], 5.0)).await;
        admin.post("/trust", json!({"truster": "me", "trustee": user})).await;
    }
    let reasons = async || {
        as_user(&app, "me").post("/recommend", json!({"user": "me", "candidates": [item], "explain": true})).await["items"][0]["explanation"].take()
    };
    let named = reasons().await;
    assert_eq!(named["friends"], json!([{"user": "frank", "name": "Frank"}, {"user": "open", "name": "Open"}]));
    assert!(named["trusted_likes"].is_null(), "three, less the two who are named, would give the third away");

    let open = as_user(&app, "open");
    assert_eq!(open.get("/users/open/followers").await["followers"], json!([{"truster": "me", "weight": 1.0}]));
    let export = open.get("/users/open/export").await;
    assert_eq!(
        (&export["attributes"]["name"], &export["ratings"][0]["rating"], &export["followers"][0]["truster"]),
        (&json!("Open"), &json!(5.0), &json!("me"))
    );
    for line in ["GET /users/me/export", "GET /users/shy/followers", "DELETE /trust/me/shy"] {
        assert_eq!(open.refusal(line, Value::Null).await.0, "403 forbidden");
    }
    open.delete("/trust/me/open").await;
    assert_eq!(reasons().await["friends"], json!([{"user": "frank", "name": "Frank"}]));
}
