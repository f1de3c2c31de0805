//! Postgres as hosts set it up.
#![cfg(unix)]

use std::env::temp_dir;

use serde_json::json;

use crate::{
    app::{eventually, ratings},
    cluster::Cluster,
    shop::purchase,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn every_table_has_a_key_so_that_a_publication_of_all_tables_breaks_nothing() {
    let cluster = Cluster::new(&temp_dir());
    cluster.configure("wal_level = logical");
    cluster.start();
    cluster.database().execute("CREATE PUBLICATION everything FOR ALL TABLES").await;
    let database = cluster.database().filled().await;
    let app = database.serve(&[]).await;
    app.until_serving(1).await;
    app.post("/ratings", ratings("1", ["1"], 2.0)).await;
    app.get("/recommend/guest?record=true").await;
    app.post("/users/1/merge", json!({"from": "guest"})).await;
    app.delete("/users/1").await;
    let tables = "SELECT relname::text FROM pg_class t WHERE relkind = 'r' AND starts_with(relname, 'tastemaker_')";
    let keyless = format!("{tables} AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = t.oid AND indisprimary)");
    assert_eq!(database.texts(&keyless).await, [""; 0]);
    // Only a migration reads its own table.
    for table in database.texts(&format!("{tables} AND relname <> 'tastemaker_migrations'")).await {
        assert!(
            include_str!("../../src/store/transaction.rs").contains(table.trim_start_matches("tastemaker_")),
            "a transaction should lock {table} against a restore"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn a_roles_time_limits_do_not_cut_long_work_short() {
    let cluster = Cluster::new(&temp_dir());
    cluster.start();
    let database = cluster.database().filled().await;
    // Reading or writing a user now takes longer than any of the limits. They are lifted only for our role's own work.
    for sql in [
        "CREATE ROLE tenant LOGIN",
        "GRANT ALL ON ALL TABLES IN SCHEMA public TO tenant",
        "ALTER TABLE tastemaker_users ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY slow ON tastemaker_users USING ((SELECT pg_sleep(1.2)) IS NOT NULL)",
        "ALTER ROLE tenant SET statement_timeout = 1000",
        "DO $$ BEGIN IF current_setting('transaction_timeout', true) IS NOT NULL THEN ALTER ROLE tenant SET transaction_timeout = 1000; END IF; END $$",
    ] {
        database.execute(sql).await;
    }
    let limited = crate::database::Database {
        url: database.url.replace("postgres@", "tenant@"),
        ..crate::database::Database::sqlite()
    };
    limited.run("export copy").unwrap();
    assert_eq!(limited.load("copy/users.jsonl").lines().count(), crate::app::USERS);
    limited.save("users.csv", "user\nnew\n");
    limited.run("import --users users.csv").unwrap();
    assert_eq!(database.rows("user new").await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn a_read_only_database_shows_as_down_though_nobody_writes_and_recovers_by_itself() {
    let cluster = Cluster::new(&temp_dir());
    cluster.start();
    let database = cluster.database().with_first_model().await;
    let app = database.serve(&[]).await;
    app.until_serving(1).await;
    for is_writable in [false, true] {
        cluster.configure(&format!("default_transaction_read_only = {}", !is_writable));
        cluster.run("pg_ctl reload -D data");
        eventually("the metric follows", async || (app.metrics().await["database_up"] == is_writable).then_some(()))
            .await;
        assert_eq!(app.get("/").await.as_str().unwrap().contains("Writes are refused"), !is_writable);
        assert_eq!(app.list("/recommend/1?record=true").await.len(), 10);
        assert_eq!(app.send("POST /interactions", purchase(1, 1, 1)).await.0, if is_writable { 200 } else { 503 });
    }
    assert_eq!(app.get("/outcomes").await["total"]["impressions"], 2, "the first should have waited out the outage");
}
