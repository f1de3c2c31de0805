//! The store keeps the kinds of interaction, so that no command needs to be given them twice.

use serde_json::json;
use tastemaker::domain::{Hides, Kind};

use crate::{app::eventually, commands::assert_says, database::Database};

async fn kind(database: &Database, name: &str) -> Option<Kind> {
    database.open().await.kinds().await.unwrap().get(name)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kind_that_an_import_was_given_holds_for_a_server_that_was_not() {
    let database = Database::new().await;
    database.save("interactions.csv", "user,item,kind\na,x,listen\nb,x,Listen\nb,y,share\n");
    let summary = database.run("import . --set interactions.listen.weight=1").unwrap();
    assert_says(&summary, &[r#"new kind of interaction "listen": weight = 1,"#, r#""share": weight = 0.3"#]);
    let app = database.serve(&[]).await;
    app.until_serving(1).await;
    assert_eq!(app.get("/recommend/a").await["basis"], "interactions");
    assert!(app.list("/recommend/a").await.contains(&"x".into()));
    app.post("/interactions", json!({"user": "c", "item": "y", "kind": "listen"})).await;

    let mut train = database.command(&["train"]);
    assert!(train.env("TASTEMAKER_INTERACTIONS_LISTEN_HIDES", "true").output().unwrap().status.success());
    assert_eq!(kind(&database, "listen").await, Some(Kind { weight: 1.0, hides: Hides::Always }));
    eventually("the server hides it", async || (app.list("/recommend/a").await == ["y"]).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_changed_kind_outlives_its_setting_and_travels_in_an_export() {
    let (from, to) = (Database::new().await, Database::new().await);
    from.serve(&["interactions.view.weight=0.5", "interactions.skip.weight=-1"]).await.stop().await;
    from.serve(&[]).await.stop().await;
    from.pipe("", &["export", to.folder.path().join("moved").to_str().unwrap()]).unwrap();
    to.serve(&["interactions.skip.weight=-2"]).await.stop().await;
    to.run("import moved").unwrap();
    assert_eq!(kind(&to, "view").await, Some(Kind { weight: 0.5, hides: Hides::Never }));
    assert_eq!(kind(&to, "skip").await, Some(Kind { weight: -2.0, hides: Hides::Never }));
}

#[tokio::test]
async fn a_bad_weight_a_dry_run_or_a_failed_import_adds_no_kind() {
    let database = Database::new().await;
    database.save("interactions.csv", "user,item,kind\na,x,listen\n");
    for weight in ["nan", "inf", "1e39"] {
        let error = database.run(&format!("import . --set interactions.listen.weight={weight}")).unwrap_err();
        assert_says(&error, &["is not a number from", "listen"]);
    }
    database.run("import . --dry-run").unwrap();
    database.save("interactions.csv", "user,item,kind\na,x,listen\na,y,4\n");
    assert_says(&database.run("import .").unwrap_err(), &["kind \"4\""]);
    assert_eq!(kind(&database, "listen").await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_unknown_kinds_and_recent_deletions_of_a_first_format_store_count() {
    let database = Database::new().await;
    if !database.is_postgres() {
        database.save("test.db", "");
    }
    let first =
        include_str!("../../migrations/0001_tables.sql").lines().filter(|line| !line.trim_start().starts_with("--"));
    let first = Vec::from_iter(first).join("\n").replace(r#" COLLATE "C""#, "");
    for sql in first.split(';').filter(|sql| !sql.trim().is_empty()).chain([
        "CREATE TABLE tastemaker_migrations (number BIGINT PRIMARY KEY, only_adds BIGINT NOT NULL)",
        "INSERT INTO tastemaker_migrations VALUES (1, 0)",
        "INSERT INTO tastemaker_log VALUES (1, 1, 1, 1750000000000, NULL)",
        "UPDATE tastemaker_state SET position = 1, changes = 1",
        "INSERT INTO tastemaker_items VALUES ('x', '{}', 1)",
        "INSERT INTO tastemaker_users VALUES ('a', '{}', 1)",
        "INSERT INTO tastemaker_interactions VALUES ('a', 'x', 'listen', NULL, 1)",
        "INSERT INTO tastemaker_removals VALUES ('a', 'x', 'ratings', 1)",
    ]) {
        database.execute(sql).await;
    }
    assert_eq!(database.rows("listen").await, ["listen a x undated"]);
    assert_eq!(kind(&database, "listen").await, Some(Kind { weight: 0.3, hides: Hides::Never }));
    let app = database.serve(&[]).await;
    app.until_serving(1).await;
    assert_eq!(app.get("/recommend/a").await["basis"], "interactions");
    let late = json!({"user": "a", "item": "x", "rating": 4, "timestamp": 1_700_000_000});
    assert_eq!(app.post("/ratings", late).await["ignored"], 1);
}

#[tokio::test]
async fn hides_may_be_auto_in_a_setting_in_the_store_and_in_an_export() {
    let (from, to) = (Database::new().await, Database::new().await);
    from.save("interactions.csv", "a,x,listen\n");
    from.save("settings.toml", "[interactions]\nlisten = { hides = \"auto\" }\npurchase = { hides = true }\n");
    from.run("import . --config settings.toml --set interactions.view.hides=auto").unwrap();
    from.pipe("", &["export", to.folder.path().join("moved").to_str().unwrap()]).unwrap();
    to.run("import moved").unwrap();
    for (name, hides) in [("listen", Hides::Auto), ("view", Hides::Auto), ("purchase", Hides::Always)] {
        assert_eq!(kind(&to, name).await.unwrap().hides, hides, "{name}");
    }
    let error = from.run("import . --set interactions.view.hides=often").unwrap_err();
    assert_says(&error, &["hides must be true, false or \"auto\""]);
}
