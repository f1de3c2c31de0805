//! The machine that a server runs on: its limit on open files, its disks, and restarts.
#![cfg(unix)]

use std::{
    fs::{Permissions, set_permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
};

use serde_json::Value;
use tokio::net::TcpStream;

use crate::{
    app::{eventually, ratings},
    cluster::unprivileged,
    commands::assert_says,
    database::Database,
    process::Process,
};

async fn with_open_files(database: &Database, limit: &str) -> Process {
    let (serve, mut shell) = (database.serving(&["server.connections=300"]), Command::new("sh"));
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]).arg(serve.get_program()).args(serve.get_args());
    Process::start(shell).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_limit_on_open_files_is_raised_or_else_room_is_left_for_the_database() {
    let database = Database::new().await;
    for (limit, is_fixed) in [("-S -n 128", false), ("-n 128", true)] {
        let server = with_open_files(&database, limit).await;
        server.get("/healthz").await;
        let mut idle = Vec::new();
        for _ in 0..200 {
            idle.push(TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap());
        }
        // Under the fixed limit only the first connection is served, and under the raised one a new one is too.
        let client =
            if is_fixed { crate::app::Client::clone(&server) } else { crate::app::Client::new(server.url.clone()) };
        client.post("/ratings", ratings(limit, ["1"], 4.0)).await;
        assert_eq!(server.log().contains("allows 40 connections"), is_fixed, "{}", server.log());
        assert!(!server.log().contains("Too many open files"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sqlite_url_takes_a_mode_and_a_store_on_a_read_only_disk_can_be_exported() {
    let database = Database::sqlite();
    let with = |query: &str| Database { url: format!("{}{query}", database.url), ..Database::sqlite() };
    assert!(with("?mode=rw").run("export copy").is_err());
    assert_says(&with("?mode=memory").run("export copy").unwrap_err(), &["mode=rwc"]);
    with("?mode=rwc").pipe("user,item,rating\na,b,3\n", &["import", "--ratings", "-", "--scale", "1..5"]).unwrap();
    assert_eq!(database.rows("rating").await, ["rating a b 3 undated"]);

    // Root may write anywhere, and another user may be unable to reach the build.
    let (disk, home) = (database.folder.path(), tempfile::tempdir().unwrap());
    let program = home.path().join("tastemaker");
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_tastemaker")).arg(&program).status().unwrap().success());
    for (path, mode) in [(disk.join("test.db"), 0o444), (disk.into(), 0o555), (home.path().into(), 0o777)] {
        set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    let output = Command::new(program)
        .args(["export", "copy", "--database", &database.url])
        .current_dir(&home)
        .uid(unprivileged(disk))
        .output();
    set_permissions(disk, Permissions::from_mode(0o700)).unwrap();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_says(&std::fs::read_to_string(home.path().join("copy/ratings.csv")).unwrap(), &["a,b,3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_alerts_go_by_outlasts_a_kill_and_a_killed_trainer_counts_as_a_failure() {
    const FAILED: &str = "last_training_failure_timestamp_seconds";
    let database = Database::with_sample().await;
    let first = database.process(&["training.schedule=off"]).await;
    first.until_serving(1).await;
    first.put("/versions/1/pin", Value::Null).await;
    first.post("/ratings", ratings("new", ["1"], 4.0)).await;
    let before = first.metrics().await;
    assert!(before[FAILED].is_null());
    drop(first);

    let trainer = database.process(&["training.sampler.sweeps=30000", "database.lease=2s"]).await;
    trainer.post("/train", Value::Null).await;
    eventually("the run is under way", async || (trainer.get("/versions/2").await["state"] == "running").then_some(()))
        .await;
    drop(trainer);
    let watcher = database.process(&["server.role=serve"]).await;
    let after = eventually("the failure shows with no trainer left", async || {
        Some(watcher.metrics().await).filter(|all| all[FAILED].is_number())
    })
    .await;
    for gauge in [
        "model_pinned",
        "last_training_timestamp_seconds",
        "untrained_changes",
        "drift_alarm",
        "list_alarm",
        "database_up",
    ] {
        assert_eq!(after[gauge], before[gauge], "{gauge}");
    }
    let heir = database.process(&[]).await;
    eventually("the heir counts it", async || (heir.metrics().await["trainings"]["failed"] == 1).then_some(())).await;
    assert_says(heir.get("/metrics").await.as_str().unwrap(), &[&format!("tastemaker_{FAILED} 1")]);
}
