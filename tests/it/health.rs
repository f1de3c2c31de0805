//! A server outlives its log, and says so when one of its tasks has died.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use tracing::Dispatch;

use crate::{
    app::{Client, eventually},
    database::Database,
    process::Running,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_server_whose_log_is_closed_goes_on_training() {
    let database = Database::with_sample().await;
    let mut server = Running(database.serving(&["log.level=info,tastemaker::http=debug"]).spawn().unwrap());
    let url = BufReader::new(server.0.stderr.take().unwrap()).lines().find_map(|line| {
        let line = line.unwrap();
        line[line.find("http://")?..].split_whitespace().next().map(String::from)
    });
    let app = Client::new(url.unwrap());
    app.until_serving(1).await;
    assert_eq!(app.train().await["state"], "ready");
    app.get("/healthz").await;
}

/// On one thread, so that the server's tasks log to this test's subscriber.
#[tokio::test]
async fn both_probes_fail_once_a_background_task_has_died() {
    let fatal_to_the_trainer = tracing_subscriber::fmt()
        .with_env_filter("tastemaker::service::trainer=info")
        .with_writer(|| -> std::io::Sink { panic!("the trainer is meant to die here") });
    // With only one subscriber, tracing lets another test's thread decide that nobody wants a line.
    let _second = Dispatch::new(tracing_subscriber::registry());
    let _logging = tracing::subscriber::set_default(fatal_to_the_trainer.finish());
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    app.get("/healthz").await;
    assert_eq!(app.rate("a", "x").await, Some(200));
    eventually("the probe fails", async || (app.send("GET /healthz", Value::Null).await.0 == 503).then_some(())).await;
    let error = json!({"error": {"code": "unavailable", "message": "the trainer task has died: restart this replica"}});
    for probe in ["GET /healthz", "GET /readyz"] {
        assert_eq!(app.send(probe, Value::Null).await, (503, error.clone()));
    }
}
