//! A store and a model of each format, which every later release must open whole.
//!
//! The files in `tests/stored` are never made anew. If this fails, the change needs a migration or a new model format.

use std::io::Read;

use serde_json::{Value, json};

use crate::{
    app::{App, eventually, ids},
    commands::fixture,
    database::Database,
};

fn unzipped(format: u8, name: &str) -> Vec<u8> {
    let (file, mut plain) =
        (std::fs::File::open(fixture(&format!("../stored/{format}/{name}.gz"))).unwrap(), Vec::new());
    flate2::read::GzDecoder::new(file).read_to_end(&mut plain).unwrap();
    plain
}

async fn stored(format: u8) -> Database {
    let database = Database::new().await;
    if database.is_postgres() {
        use sqlx::Connection;
        let dump = String::from_utf8(unzipped(format, "postgres.sql")).unwrap();
        let mut connection = sqlx::PgConnection::connect(&database.url).await.unwrap();
        sqlx::raw_sql(sqlx::AssertSqlSafe(dump)).execute(&mut connection).await.unwrap();
    } else {
        database.save("test.db", unzipped(format, "sqlite.db"));
    }
    database
}

fn answers(format: u8) -> Value {
    serde_json::from_slice(&std::fs::read(fixture(&format!("../stored/{format}/answers.json"))).unwrap()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_of_the_first_format_opens_whole_and_gives_the_same_answers() {
    let database = stored(1).await;
    let expected = answers(1);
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
    let database = stored(1).await;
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
    let database = stored(1).await;
    // All that the first release wrote for a pin.
    database.execute("UPDATE tastemaker_trainer SET pinned = 1").await;
    let app = database.serve(&[]).await;
    let run = app.train().await;
    assert_eq!((&run["state"], &run["active"]), (&json!("ready"), &json!(false)));
    assert_eq!(app.get("/recommend/1").await["model_version"], 1);
    app.delete("/versions/1/pin").await;
    assert_eq!(app.get("/recommend/1").await["model_version"], run["version"]);
}

/// Whether `answer` has all that `expected` has, with numbers equal up to rounding. A later release may add fields.
fn holds(answer: &Value, expected: &Value) -> bool {
    match (answer, expected) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, value)| holds(&answer[name], value)),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| holds(one, other))
        }
        (Value::Number(one), Value::Number(other)) => (one.as_f64().unwrap() - other.as_f64().unwrap()).abs() < 1e-3,
        _ => answer == expected,
    }
}

/// Those of the second format's answers that come `from` its rows, or from its model.
async fn assert_answers(app: &App, from: &str) {
    for (path, expected) in answers(2)[from].as_object().unwrap() {
        let answer = app.get(path).await;
        assert!(holds(&answer, expected), "{path}: {answer}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_of_the_second_format_opens_whole_with_its_model_and_its_unfinished_import() {
    let database = stored(2).await;
    let app = database.serve(&["database.lease=1s"]).await;
    let counts = answers(2)["counts"].take();
    eventually("the import is merged", async || (app.metrics().await["rows"] == counts).then_some(())).await;
    assert_answers(&app, "rows").await;
    assert_answers(&app, "model").await;
    let networks = app.service.read().engine.lists.ranker.networks.clone();
    assert!(networks.next.is_some() && networks.lasting.is_some());
    for (path, expected) in answers(2)["lists"].as_object().unwrap() {
        let list = app.list(path).await;
        let kept = list.iter().filter(|item| expected.as_array().unwrap().contains(&json!(item))).count();
        assert!(kept >= 8, "{path}: {list:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_of_the_second_format_imports_as_the_store_that_it_came_from() {
    let (source, database) = (stored(2).await, Database::new().await);
    source.run("export dump --set database.lease=1s").unwrap();
    database.pipe("", &["import", &fixture("../stored/2-export")]).unwrap();
    assert_eq!(database.rows("").await, source.rows("").await);
    assert_answers(&database.serve(&["server.role=serve"]).await, "rows").await;
}
