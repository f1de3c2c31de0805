//! The gate, rollback, saved models and the trainer's lease.

use serde_json::{Value, json};
use tastemaker::{
    domain::{Edit, Rating},
    math::Errors,
    sample::Sample,
    store::{Cause, Ending, Error, State, Store},
};

use crate::{
    app::{Client, eventually, ratings, trained},
    database::Database,
};

#[tokio::test(flavor = "multi_thread")]
async fn bad_rating_models_are_refused_with_their_reason_and_do_not_hold_back_the_lists() {
    let (database, app) = trained(&[]).await;
    let (before, scores) = (app.predict("1", "2").await, app.get("/versions/1").await["validation"]["models"].take());
    app.stop().await;
    let paper = ["training.solver=paper", "training.members=gab"];
    for (breakage, reason) in [
        (["training.paper.cap_steps=false", "training.paper.eta=1"], "not finite"),
        (["training.paper.iterations=0", "training.paper.sigma=5"], "clearly worse"),
    ] {
        let app = database.serve(&[paper, breakage].concat()).await;
        let run = app.train().await;
        let said = run["reason"].as_str().unwrap();
        assert!(run["state"] == "ready" && said.contains("rating models stay") && said.contains(reason), "{run}");
        app.until_serving(run["version"].as_i64().unwrap()).await;
        assert!((app.predict("1", "2").await - before).abs() < 1e-3 && run["validation"]["models"] == scores);
        let ndcg = |list: &str| run["validation"]["next_items"][list]["ndcg@10"].as_f64().unwrap();
        assert!(ndcg("ranker") > ndcg("bestsellers"), "{run}");
        eventually("the refusal is counted", async || (app.metrics().await["trainings"]["refused"] == 1).then_some(()))
            .await;
        app.stop().await;
    }
}

async fn rmse(app: &Client, rows: &[Rating]) -> f64 {
    let pairs: Value = rows.iter().map(|row| json!({"user": row.user, "item": row.item})).collect();
    let answer = app.post("/predict", json!({"pairs": pairs})).await;
    let predictions = answer["predictions"].as_array().unwrap().iter().zip(rows);
    let errors = predictions.map(|(predicted, row)| predicted["predicted_rating"].as_f64().unwrap() - row.value);
    errors.collect::<Errors>().rmse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_warm_run_learns_new_items_as_a_cold_one_does_and_is_scored_on_ratings_that_it_has_not_seen() {
    let (mut old, mut new, mut test) = (Vec::new(), Vec::new(), Vec::new());
    for (number, rating) in Sample::new(1000, 120, 1).ratings().into_iter().enumerate() {
        match (rating.item.as_str().ends_with('7'), number % 4) {
            (false, _) => old.push(Edit::Rate(rating)),
            (true, 0) => test.push(rating),
            (true, _) => new.push(Edit::Rate(rating)),
        }
    }
    let (database, settings) = (Database::new().await, ["training.members=gab", "training.sampler.sweeps=20"]);
    database.request(&old).await;
    let app = database.serve(&settings).await;
    app.until_serving(1).await;
    app.service.write(new).await.unwrap();
    let (before, run, warm) = (rmse(&app, &test).await, app.train().await, rmse(&app, &test).await);
    let (again, cold) = (app.train().await, rmse(&app, &test).await);
    // The second run has no new ratings to be judged on.
    assert_eq!((&run["warm_runs"], &again["warm_runs"]), (&json!(1), &json!(0)), "{run}");
    let reported = run["validation"]["models"]["blend"]["rmse"].as_f64().unwrap();
    assert!(warm < 0.8 * before && warm < cold + 0.025, "{before}, then {warm} against {cold}");
    assert!((reported / warm - 1.0).abs() < 0.1, "{reported} against {warm}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pin_holds_through_training_pruning_and_restarts_until_it_is_released() {
    let (database, app) = trained(&[]).await;
    app.stop().await;
    let keep = ["database.keep_models=2"];
    let app = database.serve(&keep).await;
    app.train().await;
    app.post("/ratings", ratings("new", ["1"], 5.0)).await;
    assert_eq!(app.ok("PUT /versions/1/pin", Value::Null).await["active"], true);
    assert_eq!((app.train().await["active"].take(), app.train().await["state"].take()), (json!(false), json!("ready")));
    eventually("version 2 is dropped", async || (app.get("/versions/2").await["saved"] == false).then_some(())).await;
    app.stop().await;
    let app = database.serve(&keep).await;
    let list = app.get("/recommend/new").await;
    assert_eq!(
        (&list["model_version"], &list["basis"], &app.metrics().await["model_pinned"]),
        (&json!(1), &json!("ratings"), &json!(true))
    );
    assert_eq!(
        app.send("PUT /versions/2/pin", Value::Null).await,
        (409, json!({"error": {"code": "no_saved_model", "message": "version 2 has no saved model"}}))
    );
    assert_eq!(
        (app.send("DELETE /versions/3/pin", Value::Null).await.0, app.send("PUT /versions/9/pin", Value::Null).await.0),
        (409, 404)
    );
    app.delete("/versions/1/pin").await;
    assert_eq!(app.get("/recommend/new").await["model_version"], 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_reports_progress_and_a_shutdown_ends_it() {
    let database = Database::with_sample().await;
    let app = database.serve(&["training.sampler.sweeps=10000000"]).await;
    let progressing = async || {
        Some(app.get("/versions").await["versions"][0].clone()).filter(|run| run["progress"].as_f64() > Some(0.0))
    };
    assert_eq!(eventually("the run reports progress", progressing).await["state"], "running");
    app.stop().await;
    let app = database.serve(&["server.role=serve"]).await;
    assert_eq!(app.get("/versions/1").await["reason"], "its trainer was shut down");
    let health = app.get("/").await.to_string();
    assert!(health.contains("Health") && !health.contains("The last training gave no model"), "{health}");
    database.serve(&[]).await.until_serving(2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_corrupt_model_is_skipped_for_the_one_before() {
    let (database, app) = trained(&[]).await;
    app.train().await;
    app.stop().await;
    database.execute("UPDATE tastemaker_models SET bytes = substr(bytes, 1, 1000) WHERE version = 2").await;
    let app = database.serve(&[]).await;
    assert_eq!(app.get("/popular").await["model_version"], 1);
    assert!(app.get("/versions/2").await["reason"].as_str().unwrap().contains("does not match its checksum"));
}

pub async fn active_model_chunks(store: &Store) -> Vec<Vec<u8>> {
    let (key, mut chunks) = (store.head().await.unwrap().active.unwrap(), Vec::new());
    while let Some(chunk) = store.model_chunk(key, chunks.len() as i64).await.unwrap() {
        chunks.push(chunk);
    }
    chunks
}

#[tokio::test]
async fn one_trainer_holds_the_lease_and_one_that_lost_it_cannot_publish() {
    let database = Database::new().await;
    let (settings, start) = (database.settings(&["database.lease=1h"]), async |store: &Store| {
        store.start_training(Cause::Request, store.versions(1).await.unwrap().first()).await.unwrap()
    });
    let store = Store::open(&settings.database, &settings.limits).await.unwrap();
    let frozen = start(&store).await.unwrap();
    assert!(start(&store).await.is_none());
    database.execute("UPDATE tastemaker_trainer SET expires_at = 0").await;
    let second = start(&store).await.unwrap();
    let ending =
        Ending { state: State::Ready, changes: Some(0), reason: None, report: None, model: Some(vec![7; 9 << 20]) };
    std::assert_matches!(store.finish_training(frozen, &ending).await, Err(Error::LeaseLost));
    store.finish_training(second, &ending).await.unwrap();
    let (key, saved) = (store.head().await.unwrap().active.unwrap(), active_model_chunks(&store).await);
    assert!(key.version == 2 && saved.len() > 1 && Some(saved.concat()) == ending.model);
}

#[tokio::test]
async fn a_store_from_a_newer_release_opens_only_if_that_release_just_added_to_it() {
    let database = Database::new().await;
    database.open().await.close().await;
    database.execute("INSERT INTO tastemaker_migrations VALUES (900, 1)").await;
    database.execute("ALTER TABLE tastemaker_ratings ADD COLUMN note TEXT").await;
    database.request(&[crate::commands::rate("a", "x", 4.0, Some(5))]).await;
    assert_eq!(database.rows("rating").await, ["rating a x 4 5"]);
    database.execute("INSERT INTO tastemaker_migrations VALUES (901, 0)").await;
    assert!(database.run("train").unwrap_err().contains("a newer release changed this store"));
}
