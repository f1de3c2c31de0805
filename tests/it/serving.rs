//! The main job: load, train, answer, and carry on after a restart.

use serde_json::{Value, json};

use crate::{
    app::{ITEMS, eventually, genre, ids, ratings, trained},
    database::Database,
};

fn is_sensible(prediction: &Value) -> bool {
    let [rating, low, high] = [&prediction["predicted_rating"], &prediction["interval"][0], &prediction["interval"][1]]
        .map(|number| number.as_f64().unwrap());
    1.0 <= low && low <= rating && rating <= high && high <= 5.0
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_follow_each_users_taste_and_a_rated_item_leaves_at_once() {
    let (_database, app) = trained(&[]).await;
    let mut in_taste = 0;
    for user in 1..=30 {
        in_taste += app
            .list(&format!("/recommend/{user}?n=5"))
            .await
            .iter()
            .filter(|item| genre(item) == (user - 1) % 6)
            .count();
    }
    assert!(in_taste > 75, "{in_taste} of 150, where chance gives 25");
    let list = app.get("/recommend/1").await;
    assert_eq!((&list["basis"], &list["model_version"], ids(&list).len()), (&json!("ratings"), &json!(1), 10));
    app.post("/ratings", ratings("1", &ids(&list)[..1], 5.0)).await;
    assert!(!app.list("/recommend/1?n=1000").await.contains(&ids(&list)[0]));
    assert!(app.list("/recommend/1?n=1000&include_seen=true").await.contains(&ids(&list)[0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_store_answers_and_trains_as_soon_as_it_has_a_rating() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    assert_eq!(
        app.contents("/recommend/a").await,
        json!({"user": "a", "model_version": null, "basis": "popularity", "items": [], "notice": "no available item passes the filters and is one that this user may be shown"})
    );
    assert!(app.get("/predict/a/x").await["predicted_rating"].is_null());
    assert_eq!(
        (app.get("/healthz").await, app.get("/readyz").await),
        (json!({"status": "ok"}), json!({"status": "ok"}))
    );
    let refused = app.train().await;
    assert_eq!(
        (&refused["state"], &refused["reason"]),
        (&json!("refused"), &json!("the store has no ratings or interactions"))
    );

    app.post("/ratings", ratings("a", ["x"], 4.0)).await;
    app.until_serving(2).await;
    assert_eq!((app.list("/recommend/a").await.len(), app.list("/recommend/b").await), (0, vec!["x".to_owned()]));
    for model in ["blend", "gab", "tg", "mca-btd"] {
        for pair in ["a/x", "a/y", "b/x", "b/y"] {
            let prediction = app.get(&format!("/predict/{pair}?model={model}")).await;
            assert!(
                is_sensible(&prediction) && (prediction["predicted_rating"].as_f64().unwrap() - 4.0).abs() < 0.8,
                "{model}: {prediction}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn equal_ratings_predict_that_rating_and_a_user_who_rated_everything_gets_an_empty_list() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    let rows: Vec<Value> = (0..60)
        .flat_map(|user| {
            ratings(&user.to_string(), (0..50).filter(|item| user == 0 || (user + item) % 5 > 0), 5.0)
                .as_array()
                .cloned()
                .unwrap()
        })
        .collect();
    app.post("/ratings", rows.into()).await;
    app.until_serving(1).await;
    assert!(app.predict("1", "4").await > 4.85 && app.predict("stranger", "unknown").await > 4.85);
    assert_eq!((app.list("/recommend/0").await.len(), app.list("/recommend/1").await.len()), (0, 10));
    assert_eq!(app.train().await["state"], "ready");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_serves_the_saved_model_without_training() {
    let (database, app) = trained(&[]).await;
    let before = app.contents("/recommend/7?n=50").await;
    app.stop().await;
    let app = database.serve(&["training.schedule=1ms"]).await;
    assert_eq!(app.contents("/recommend/7?n=50").await, before);
    // The first run that the schedule starts is the one that a change calls for.
    app.post("/ratings", ratings("7", [ITEMS + 1], 3.0)).await;
    app.until_serving(2).await;
    let second = app.get("/versions/2").await;
    assert_eq!((&second["cause"], &second["warm_start"]), (&json!("schedule"), &json!(false)));
    assert_eq!(second["rows"], app.metrics().await["rows"]["ratings"]);
    assert_eq!(app.train().await["version"], 3);
}

#[tokio::test]
async fn a_gentle_read_gives_the_same_rows() {
    let database = Database::with_sample().await;
    let store = database.open().await;
    let read = async |is_gentle| {
        let mut tables = store.reading_in_steps(is_gentle).snapshot(None).await.unwrap().tables;
        tables.sort();
        (tables.ratings, tables.trust, tables.items.attributes.clone())
    };
    let rows = read(false).await;
    assert!(rows.0.len() > 2000 && read(true).await == rows);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_server_picks_up_an_import_and_a_model_from_the_commands() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    database.save("ratings.csv", "user,item,rating\na,x,9\nb,x,10\nb,y,0\n");
    database.run("import --ratings ratings.csv --scale 0..10").unwrap();
    eventually("the import is served", async || (app.list("/recommend/c").await == ["x", "y"]).then_some(())).await;
    assert!(database.run("train").unwrap().starts_with("Version 1 was trained on 3 rows"));
    app.until_serving(1).await;
    assert!(app.predict("c", "x").await > 5.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_give_validation_error_by_model_and_no_sample_for_an_empty_window() {
    let (_database, app) = trained(&[]).await;
    app.get("/recommend/a%22b").await;
    let (text, json) = (app.get("/metrics").await, app.metrics().await);
    let text = text.as_str().unwrap();
    for model in ["blend", "gab", "tg", "mca-btd"] {
        let scores = &json["validation"][model];
        assert!((0.4..0.9).contains(&scores["rmse"].as_f64().unwrap()), "{model}: {scores}");
        assert!(
            text.contains(&format!("tastemaker_validation_mae{{model=\"{model}\"}} {}\n", scores["mae"])),
            "{text}"
        );
    }
    assert!(
        text.contains(r#"tastemaker_http_requests_total{method="GET",route="/recommend/{user}",status="200"} 1"#),
        "{text}"
    );
    assert!(
        text.contains("tastemaker_model_version 1\n") && !text.contains("live_rmse") && !text.contains("drift_ratio"),
        "{text}"
    );
}

#[tokio::test]
async fn without_a_key_it_refuses_any_address_but_loopback() {
    let error = Database::new().await.run("serve --listen 0.0.0.0:0").unwrap_err();
    assert!(error.contains("loopback only") && error.contains("TASTEMAKER_ADMIN_KEY"), "{error}");
}
