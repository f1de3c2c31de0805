//! Reloads that are overtaken or outlast the log. A lock holds each one up after it has read the ratings.

use std::time::Instant;

use sqlx::{Connection, PgConnection};

use crate::{
    app::{App, eventually, ratings, trained},
    database::Database,
};

/// Makes a read of the edges wait for an advisory lock. A lock on their table would hold up imports too.
async fn guard_edges(database: &Database) {
    let sql = "ALTER TABLE tastemaker_trust RENAME TO edges; CREATE VIEW tastemaker_trust AS SELECT * FROM edges
               WHERE (SELECT pg_advisory_xact_lock_shared('edges'::regclass::bigint)::text) = ''";
    sqlx::raw_sql(sql).execute(&mut PgConnection::connect(&database.url).await.unwrap()).await.unwrap();
}

/// Keeps the edges from being read, until the connection is dropped.
async fn lock_edges(database: &Database) -> PgConnection {
    let mut connection = PgConnection::connect(&database.url).await.unwrap();
    sqlx::raw_sql("SELECT pg_advisory_lock('edges'::regclass::bigint)").execute(&mut connection).await.unwrap();
    connection
}

async fn until_waiting(database: &Database, count: usize) {
    let sql = "SELECT pid::text FROM pg_locks WHERE objid = 'edges'::regclass AND NOT granted";
    eventually(&format!("{count} wait for the lock"), async || {
        (database.texts(sql).await.len() >= count).then_some(())
    })
    .await;
}

/// A server in the middle of the reload that a new kind brings, and the lock that it waits for.
async fn reloading() -> (Database, App, PgConnection) {
    let (database, app) = trained(&[]).await;
    guard_edges(&database).await;
    let lock = lock_edges(&database).await;
    import_new_kind(&database, "listen");
    until_waiting(&database, 1).await;
    (database, app, lock)
}

fn import_new_kind(database: &Database, kind: &str) {
    database.save("interactions.csv", format!("1,1,{kind}\n"));
    database.run("import .").unwrap();
}

/// Returns the numbers of user `new`'s ratings and of all interactions, once no reload is due.
async fn once_level(app: &App) -> [Option<u64>; 2] {
    let now = Instant::now();
    eventually("the server is level", async || (app.service.status().caught_up.into_std() > now).then_some(())).await;
    [app.get("/users/new").await["ratings"].as_u64(), app.metrics().await["rows"]["interactions"].as_u64()]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_DATABASE_URL"]
async fn a_reload_that_outlasts_the_log_does_not_start_again() {
    let (database, app, lock) = reloading().await;
    for item in 1..=20 {
        app.post("/ratings", ratings("new", [item], 5.0)).await;
        database.execute("DELETE FROM tastemaker_log WHERE position < (SELECT position FROM tastemaker_state)").await;
    }
    // A second lock queues behind the reload, so that no later one could finish.
    let release = async {
        until_waiting(&database, 2).await;
        drop(lock);
    };
    let (_second_lock, ()) = tokio::join!(lock_edges(&database), release);
    assert_eq!(once_level(&app).await, [Some(20), Some(1)]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_DATABASE_URL"]
async fn a_reload_that_another_import_overtakes_loses_neither_that_nor_a_write() {
    let (database, app, lock) = reloading().await;
    app.post("/ratings", ratings("new", [1], 5.0)).await;
    import_new_kind(&database, "skip");
    app.post("/ratings", ratings("new", [2], 5.0)).await;
    drop(lock);
    assert_eq!(once_level(&app).await, [Some(2), Some(2)]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_DATABASE_URL"]
async fn a_reload_that_a_restore_overtakes_is_cancelled() {
    let (database, app, lock) = reloading().await;
    app.post("/ratings", ratings("new", [1, 2], 5.0)).await;
    // As if a backup with other rows and another last commit had been restored.
    database.execute("DELETE FROM tastemaker_ratings WHERE user_id = 'new' AND item_id = '2'").await;
    database.execute("DELETE FROM tastemaker_interactions").await;
    database.execute("UPDATE tastemaker_log SET token = 7").await;
    // Only one reload runs at a time. Postgres keeps the first one's query waiting, although nobody wants its rows.
    until_waiting(&database, 2).await;
    drop(lock);
    assert_eq!(once_level(&app).await, [Some(1), Some(0)]);
}
