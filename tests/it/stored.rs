//! A store and a model of the first format, which every later release must open whole.
//!
//! The files in `tests/stored` are never made anew. If this fails, the change needs a migration or a new model format.

use std::io::Read;

use serde_json::{Value, json};

use crate::{app::ids, database::Database};

fn unzipped(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

async fn first_format() -> Database {
    let database = Database::new().await;
    if database.is_postgres() {
        use sqlx::Connection;
        let dump = String::from_utf8(unzipped(include_bytes!("../stored/1/postgres.sql.gz"))).unwrap();
        let mut connection = sqlx::PgConnection::connect(&database.url).await.unwrap();
        sqlx::raw_sql(sqlx::AssertSqlSafe(dump)).execute(&mut connection).await.unwrap();
    } else {
        database.save("test.db", unzipped(include_bytes!("../stored/1/sqlite.db.gz")));
    }
    database
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_of_the_first_format_opens_whole_and_gives_the_same_answers() {
    let database = first_format().await;
    let expected: Value = serde_json::from_str(include_str!("../stored/1/answers.json")).unwrap();
    let app = database.serve(&["database.keep_models_for=1000000h"]).await;
    let (metrics, list) = (app.metrics().await, app.get("/recommend/1").await);
    assert_eq!(
        (&metrics["rows"], &metrics["live"]["blend"]["last_1000"]["ratings"]),
        (&expected["rows"], &expected["scored"])
    );
    // Lists are ranked anew by each release, but from the same tastes.
    let kept =
        ids(&list).into_iter().filter(|item| expected["list"].as_array().unwrap().contains(&json!(item))).count();
    assert!(list["model_version"] == 1 && kept >= 5, "{list}");
    assert!(app.service.read().engine.lists.ranker.is_trained());
    assert_eq!(ids(&database.serve(&[]).await.get("/recommend/1").await), ids(&list));
    for (model, rating) in expected["predictions"].as_object().unwrap() {
        let predicted = app.get(&format!("/predict/1/7?model={model}&at=2025-01-01")).await;
        assert!(
            (predicted["predicted_rating"].as_f64().unwrap() - rating.as_f64().unwrap()).abs() < 1e-3,
            "{model}: {predicted}"
        );
    }
    assert_eq!((app.get("/items/1").await, database.rows("erasure").await.len()), (expected["item"].clone(), 1));
    assert_eq!(app.get("/versions/1").await["blend_weights"].as_object().unwrap().len(), 3);
    assert_eq!((app.rate("new", "1").await, app.train().await["state"].take()), (Some(200), json!("ready")));
}

#[tokio::test]
async fn the_interactions_of_the_first_format_keep_their_times() {
    let database = first_format().await;
    let sql = "SELECT kind || ' ' || user_id || ' ' || item_id || ' ' || coalesce(CAST(happened_at AS TEXT), 'undated')
               FROM tastemaker_interactions";
    database.execute("UPDATE tastemaker_interactions SET happened_at = NULL WHERE user_id = '2'").await;
    let (mut before, mut after) = (database.texts(sql).await, Vec::new());
    for kind in ["dismiss", "purchase", "view"] {
        after.extend(database.rows(kind).await);
    }
    before.sort();
    assert_eq!((after.len(), after), (9, before));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pin_of_the_first_format_holds_until_it_is_released() {
    let database = first_format().await;
    // All that the first release wrote for a pin.
    database.execute("UPDATE tastemaker_trainer SET pinned = 1").await;
    let app = database.serve(&[]).await;
    let run = app.train().await;
    assert_eq!((&run["state"], &run["active"]), (&json!("ready"), &json!(false)));
    assert_eq!(app.get("/recommend/1").await["model_version"], 1);
    app.delete("/versions/1/pin").await;
    assert_eq!(app.get("/recommend/1").await["model_version"], run["version"]);
}
