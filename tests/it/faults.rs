//! Real servers that are killed or frozen, alone and as replicas.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    app::{eventually, ratings},
    database::Database,
    process::Process,
    shoppers::Shoppers,
};

impl Database {
    /// Makes a save hang between storing a model's bytes and publishing them, or lets saves through again.
    async fn stall_saves(&self, stall: bool) {
        let when =
            "BEFORE UPDATE ON tastemaker_versions FOR EACH ROW WHEN (new.state = 'ready' AND old.state = 'running')";
        let statements = match (stall, self.is_postgres()) {
            (true, true) => vec![
                "CREATE FUNCTION stall() RETURNS trigger AS 'BEGIN LOOP PERFORM pg_sleep(1); END LOOP; END' LANGUAGE plpgsql".into(),
                format!("CREATE TRIGGER stall {when} EXECUTE FUNCTION stall()"),
            ],
            (true, false) => vec![format!(
                "CREATE TRIGGER stall {when} BEGIN SELECT (WITH RECURSIVE ever(n) AS (SELECT 1 UNION ALL SELECT 1 FROM ever) SELECT sum(n) FROM ever); END"
            )],
            // Postgres does not notice that a client has died until its statement ends.
            (false, true) => vec![
                "SELECT pg_terminate_backend(pid)::text FROM pg_locks WHERE relation = 'tastemaker_trainer'::regclass".into(),
                "DROP FUNCTION stall CASCADE".into(),
            ],
            (false, false) => vec!["DROP TRIGGER stall".into()],
        };
        for sql in statements {
            self.execute(&sql).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_acknowledged_write_survives_twenty_kills_during_writes_training_and_saves() {
    let (database, mut acknowledged) = (Database::with_sample().await, BTreeSet::new());
    let shoppers = Shoppers::default();
    let newest_bytes =
        async || database.texts("SELECT CAST(max(version) AS TEXT) FROM tastemaker_models HAVING count(*) > 0").await;
    for round in 0..20 {
        let (in_a_save, bytes_before) = (round % 5 == 4, newest_bytes().await);
        if in_a_save {
            database.stall_saves(true).await;
        }
        let server = database.process(&["training.schedule=1ms", "database.lease=1ms"]).await;
        let (client, (stored, mut count)) = ((*server).clone(), watch::channel(0));
        let write = async |writer: usize| {
            let (user, mut items) = (format!("{round}-{writer}"), Vec::new());
            while client.rate(&user, items.len()).await == Some(200) {
                items.push(format!("rating {user} {} ", items.len()));
                stored.send_modify(|count| *count += 1);
                if in_a_save {
                    // The training that leads to the save gets only what requests leave of the processor.
                    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                }
            }
            items
        };
        let kill = async {
            if in_a_save {
                eventually("a save is half done", async || (newest_bytes().await != bytes_before).then_some(())).await;
            } else {
                count.wait_for(|&count| count > 10 + 7 * round).await.unwrap();
            }
            drop(server);
        };
        acknowledged.extend(tokio::join!(join_all((0..4).map(write)), shoppers.visit(&client), kill).0.concat());
        if in_a_save {
            database.stall_saves(false).await;
        }
    }
    assert!(acknowledged.len() > 1000 && acknowledged.is_subset(&database.rated_pairs().await));
    let app = database.serve(&["database.lease=1ms"]).await;
    shoppers.assert_each_counts_once(&app).await;
    assert_eq!(app.train().await["state"], "ready");
    let runs = app.get("/versions").await["versions"].take();
    let reasons: Vec<_> = runs.as_array().unwrap().iter().filter_map(|run| run["reason"].as_str()).collect();
    assert!(
        reasons.len() > 4 && reasons.iter().all(|reason| *reason == "its trainer stopped answering"),
        "{reasons:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_DATABASE_URL"]
async fn a_model_is_saved_although_the_database_fails_at_first() {
    let database = Database::with_sample().await;
    for sql in [
        "CREATE SEQUENCE saves",
        "CREATE FUNCTION fail_twice() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN IF nextval(''saves'') < 3 THEN RAISE admin_shutdown; END IF; RETURN NEW; END'",
        "CREATE TRIGGER fail_twice BEFORE INSERT ON tastemaker_models FOR EACH ROW EXECUTE FUNCTION fail_twice()",
    ] {
        database.execute(sql).await;
    }
    assert!(database.run("train --set training.effort=fast").unwrap().starts_with("Version 1 was trained"));
    assert_eq!(database.texts("SELECT last_value::text FROM saves").await, ["3"]);
}

/// A replica in the middle of the store's first run, and one that is ready to take over.
async fn trainer_and_heir(database: &Database) -> (Process, Process) {
    let slow = ["training.sampler.sweeps=3000", "database.lease=3s", "database.timeout=5s", "server.role=train"];
    let trainer = database.process(&slow).await;
    let started =
        async || (trainer.get("/versions").await["versions"][0]["progress"].as_f64() > Some(0.0)).then_some(());
    eventually("the run is under way", started).await;
    assert_eq!(trainer.send("GET /readyz", Value::Null).await.0, 503);
    (trainer, database.process(&[]).await)
}

#[tokio::test(flavor = "multi_thread")]
async fn when_the_trainer_is_killed_another_replica_finishes_and_all_load_its_model() {
    let database = Database::with_sample().await;
    let (server, (trainer, heir)) = tokio::join!(database.process(&["server.role=serve"]), trainer_and_heir(&database));
    drop(trainer);
    tokio::join!(heir.until_serving(2), server.until_serving(2));
    assert_eq!(server.get("/versions/1").await["reason"], "its trainer stopped answering");
    assert_eq!(server.metrics().await["trainings"]["ready"], 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_DATABASE_URL, since nothing frees SQLite's lock from a frozen process"]
async fn a_frozen_trainer_is_replaced_and_cannot_publish_when_it_wakes() {
    let database = Database::with_sample().await;
    assert!(database.is_postgres());
    let (trainer, heir) = trainer_and_heir(&database).await;
    trainer.signal("STOP");
    heir.until_serving(2).await;
    trainer.signal("CONT");
    trainer.until_logged("another trainer has taken over").await;
    trainer.until_serving(2).await;
    let run = heir.get("/versions/1").await;
    assert_eq!((&run["state"], &run["saved"]), (&json!("failed"), &json!(false)));
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn after_sigterm_a_replica_is_not_ready_but_answers_until_it_has_drained() {
    let database = Database::new().await;
    let draining = database.process(&["server.drain_time=1h"]).await;
    draining.signal("TERM");
    eventually("it is not ready", async || (draining.send("GET /readyz", Value::Null).await.0 == 503).then_some(()))
        .await;
    draining.post("/ratings", ratings("a", ["x"], 4.0)).await;
    let mut prompt = database.process(&[]).await;
    prompt.signal("TERM");
    assert!(eventually("it exits", async || prompt.running.0.try_wait().unwrap()).await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn three_replicas_start_together_take_overlapping_batches_and_agree() {
    let database = Database::new().await;
    // SQLite is for one machine, and cannot switch a new file to its write-ahead log from several processes at once.
    if !database.is_postgres() {
        database.open().await.close().await;
    }
    let replicas = join_all((0..3).map(|_| database.process(&["training.schedule=off"]))).await;
    let write = async |writer: usize| {
        for round in 0..5 {
            let row = |n: usize| json!({"user": n % 10, "item": n / 10, "rating": 1 + (writer + round + n) % 5});
            let mut batch: Vec<_> = (0..60)
                .map(row)
                .chain([json!({"user": format!("writer{writer}"), "item": round, "rating": 3})])
                .collect();
            if writer % 2 == 1 {
                batch.reverse();
            }
            replicas[writer % 3].post("/ratings", batch.into()).await;
        }
    };
    join_all((0..16).map(write)).await;
    assert_eq!(database.rows("rating").await.len(), 60 + 16 * 5);
    let agree = async || {
        let lists = join_all(replicas.iter().map(|replica| replica.contents("/recommend/3?include_seen=true"))).await;
        let rounded = |list: &Value| {
            list["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| (item["predicted_rating"].as_f64().unwrap() * 100.0).round() as i64)
                .sum::<i64>()
        };
        lists
            .iter()
            .all(|list| list["model_version"] == 1 && rounded(list).abs_diff(rounded(&lists[0])) <= 1)
            .then_some(())
    };
    eventually("the replicas agree", agree).await;
    assert_eq!(replicas[0].get("/versions").await["versions"].as_array().unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_backup_is_noticed() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    app.post("/ratings", ratings("a", ["kept"], 4.0)).await;
    app.post("/ratings", ratings("a", ["lost"], 4.0)).await;
    // The store as it was after the first commit, and then given another second commit.
    for restore in [
        "UPDATE tastemaker_ratings SET item_id = 'other' WHERE position = 2",
        "UPDATE tastemaker_items SET id = 'other' WHERE position = 2",
        "UPDATE tastemaker_log SET token = 7 WHERE position = 2",
    ] {
        database.execute(restore).await;
    }
    eventually("the replica reloads", async || (app.list("/popular").await == ["kept", "other"]).then_some(())).await;
}
