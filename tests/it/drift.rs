//! Live error and the alarm.

use serde_json::{Value, json};
use tastemaker::{domain::Time, math::Seed};

use crate::app::{Client, ITEMS, eventually, ratings, sample, trained};

/// New ratings in the users' own taste, a few seconds apart, perhaps turned upside down.
fn arrivals(seed: u64, count: usize, inverted: bool) -> Vec<Value> {
    let (sample, mut random) = (sample(), Seed::new(seed).random());
    let first = Time::now().0 / 1000 - 1_000_000 + seed as i64 * 50_000;
    let row = |second: i64| {
        let rating = sample.next_rating(&mut random);
        json!({"user": rating.user, "item": rating.item, "rating": if inverted { 6.0 - rating.value } else { rating.value }, "timestamp": first + 7 * second})
    };
    (0..count as i64).map(row).collect()
}

async fn scored(app: &Client) -> Value {
    app.metrics().await["live"]["blend"]["24h"]["ratings"].take()
}

#[tokio::test(flavor = "multi_thread")]
async fn live_error_matches_a_calculation_from_predict_whether_rows_come_singly_or_in_a_batch() {
    let ((_first, singly), (_second, batched)) = tokio::join!(trained(&[]), trained(&[]));
    let (rows, models) = (arrivals(1, 120, false), ["blend", "gab", "tg", "mca-btd"]);
    let mut errors = vec![Vec::new(); 4];
    for row in &rows {
        for (errors, model) in errors.iter_mut().zip(models) {
            let asked =
                json!({"pairs": [{"user": row["user"], "item": row["item"], "at": row["timestamp"]}], "model": model});
            errors.push(
                singly.post("/predict", asked).await["predictions"][0]["predicted_rating"].as_f64().unwrap()
                    - row["rating"].as_f64().unwrap(),
            );
        }
        singly.post("/ratings", row.clone()).await;
    }
    batched.post("/ratings", rows.into()).await;
    for metrics in [singly.metrics().await, batched.metrics().await] {
        for ((errors, model), window) in errors.iter().zip(models).zip(["last_1000", "1h", "24h", "1h"]) {
            let (live, mean) =
                (&metrics["live"][model][window], |of: fn(&f64) -> f64| errors.iter().map(of).sum::<f64>() / 120.0);
            assert_eq!(live["ratings"], 120);
            assert!((live["rmse"].as_f64().unwrap() - mean(|error| error * error).sqrt()).abs() < 1e-5, "{model}");
            assert!((live["mae"].as_f64().unwrap() - mean(|error| error.abs())).abs() < 1e-5, "{model}");
        }
        let ratio = metrics["live"]["blend"]["last_1000"]["rmse"].as_f64().unwrap()
            / metrics["baseline_rmse"].as_f64().unwrap();
        assert!((metrics["drift_ratio"].as_f64().unwrap() - ratio).abs() < 1e-6);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_of_writers_is_sampled_and_a_lone_batch_after_it_is_not() {
    let (_database, app) = trained(&[]).await;
    let rows = Vec::from_iter((0..200).map(|user| ratings(&format!("crowd-{user}"), ["1"], 4.0)));
    futures_util::future::join_all(rows.into_iter().map(|row| app.post("/ratings", row))).await;
    let sampled = scored(&app).await.as_u64().unwrap();
    assert!((1..200).contains(&sampled), "{sampled}");
    app.post("/ratings", ratings("alone", 1..=50, 4.0)).await;
    assert_eq!(scored(&app).await, sampled + 50);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_undated_rating_is_scored_as_predict_would_without_a_time() {
    let (_database, app) = trained(&[]).await;
    let mut total = 0.0;
    for item in ["1", "2", "3"] {
        total += (app.predict("new", item).await - 5.0).abs();
        app.post("/ratings", ratings("new", [item], 5.0)).await;
    }
    assert!((app.metrics().await["live"]["blend"]["1h"]["mae"].as_f64().unwrap() - total / 3.0).abs() < 1e-5);
}

#[tokio::test(flavor = "multi_thread")]
async fn retries_imports_and_old_ratings_do_not_count_and_the_figures_outlive_the_process() {
    let (database, app) = trained(&[]).await;
    let (other, rows) = (database.serve(&[]).await, arrivals(1, 30, false));
    app.post("/ratings", rows.clone().into()).await;
    app.post("/ratings", rows.into()).await;
    app.post("/ratings", json!({"user": "new", "item": "1", "rating": 1, "timestamp": "2020-01-01"})).await;
    database.save("more.csv", format!("user,item,rating,timestamp\nimported,1,2,{}\n", Time::now().0));
    database.run("import --ratings more.csv").unwrap();
    for replica in [&app, &other] {
        eventually("the import is loaded", async || {
            (replica.send("GET /users/imported", Value::Null).await.0 == 200).then_some(())
        })
        .await;
    }
    other.post("/ratings", ratings("elsewhere", ["2"], 3.0)).await;
    eventually("both replicas have both replicas' scores", async || {
        (scored(&app).await == 31 && scored(&other).await == 31).then_some(())
    })
    .await;
    app.post("/ratings", ratings("last", ["2"], 3.0)).await;
    app.stop().await;
    let (live, restarted) = (other.metrics().await["live"].take(), database.serve(&[]).await);
    assert_eq!((&restarted.metrics().await["live"], scored(&restarted).await), (&live, json!(32)));
    assert!(!restarted.service.monitor().await.history.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_alarm_ignores_health_and_one_user_fires_on_inverted_ratings_and_clears() {
    let (_database, app) = trained(&[]).await;
    let alarm_after = async |rows: Vec<Value>| {
        app.post("/ratings", rows.into()).await;
        app.metrics().await["drift_alarm"] == true
    };
    let erratic = |round: usize| {
        (1..=ITEMS)
            .map(|item| json!({"user": "erratic", "item": item, "rating": 1 + 4 * ((item / 6 + round) % 2)}))
            .collect()
    };
    for round in 0..4 {
        assert!(!alarm_after(erratic(round)).await);
    }
    for seed in 1..6 {
        assert!(!alarm_after(arrivals(seed, 200, false)).await);
    }
    assert!(alarm_after(arrivals(6, 200, true)).await);
    assert!(app.get("/metrics").await.as_str().unwrap().contains("tastemaker_drift_alarm 1\n"));
    assert!(!alarm_after(arrivals(7, 500, false)).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alarm_starts_a_run() {
    let (_database, app) = trained(&["training.schedule=1000h", "training.drift_cooldown=0s"]).await;
    app.post("/ratings", arrivals(1, 300, true).into()).await;
    app.until_serving(2).await;
    assert_eq!(app.get("/versions/2").await["cause"], "drift");
}
