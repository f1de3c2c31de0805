//! A deletion outlasts the events from before it, and the answer says so.

use serde_json::{Value, json};
use tastemaker::domain::{Edge, Edit, Entity, Id, Time};

use crate::{
    app::ratings,
    commands::{assert_says, erase, rate},
    database::Database,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_event_is_ignored_after_the_deletion_of_its_row_its_item_or_its_user() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    let (past, ahead) = (1_700_000_000_000, Time::now().0 + 200_000);
    let mut cases = 0;
    for (path, field, value) in [("/ratings", "rating", json!(4)), ("/interactions", "kind", json!("view"))] {
        for deletion in [&format!("{path}/ID/ID"), "/items/ID", "/users/ID"] {
            for time in [past, ahead] {
                cases += 1;
                let id = cases.to_string();
                let event = |time: i64| json!({"user": id, "item": id, field: value, "timestamp": time});
                app.post(path, event(time)).await;
                app.delete(&deletion.replace("ID", &id)).await;
                let before = database.rows("").await;
                let answer = app.post(path, event(time)).await;
                assert_eq!(answer, json!({"accepted": 1, "changed": 0, "ignored": 1}), "{path} {deletion} {time}");
                assert_eq!(database.rows("").await, before);
                assert_eq!(app.post(path, event(ahead + 1)).await["changed"], 1, "{path} {deletion} {time}");
            }
        }
    }
    app.delete("/ratings/1/1").await;
    assert_eq!(app.post("/ratings", ratings("1", ["1"], 2.0)).await["changed"], 1, "an undated rating is a new one");
}

/// Imports five ratings and a view, and deletes all but one rating.
async fn with_deletions() -> Database {
    let database = Database::new().await;
    let rows = "a,x,4,100\na,undated,4,\na,gone,4,100\nb,gone,4,\nb,x,4,100\n";
    database.save("ratings.csv", format!("user,item,rating,time\n{rows}"));
    database.save("interactions.csv", "user,item,kind,time\na,x,view,100\n");
    database.run("import .").unwrap();
    database.run("export before").unwrap();
    let [a, x, undated, gone] = ["a", "x", "undated", "gone"].map(Id::trusted);
    let deletions = [
        Edit::Unrate { user: a.clone(), item: x.clone() },
        Edit::Unrate { user: a.clone(), item: undated },
        Edit::Uninteract { user: a, item: x },
        Edit::Delete { entity: Entity::Item, id: gone },
    ];
    database.request(&deletions).await;
    database
}

#[tokio::test]
async fn no_old_file_or_export_undoes_a_deletion_however_long_ago() {
    let database = with_deletions().await;
    database.execute("UPDATE tastemaker_history SET committed_at = 1000").await;
    database.execute("INSERT INTO tastemaker_history VALUES (2, 2000, 0)").await;
    database.request(&[rate("c", "x", 1.0, None)]).await;
    database.open().await.prune_log().await.unwrap();
    let expected = database.rows("").await;
    for line in ["import .", "import before", "import before --replace"] {
        assert_says(
            &database.run(line).unwrap(),
            &["4 left out because of a later deletion", "interactions: 1 left out"],
        );
        assert_eq!(database.rows("").await, expected, "{line}");
    }
    database.save("ratings.csv", format!("user,item,rating,time\na,gone,5,{}\n", Time::now().0 + 1000));
    assert_says(&database.run("import .").unwrap(), &["ratings: 1 written"]);
}

#[tokio::test]
async fn deletions_travel_in_an_export() {
    let (from, to) = (with_deletions().await, Database::new().await);
    from.run("export after").unwrap();
    for folder in ["after", "before"] {
        to.pipe("", &["import", from.folder.path().join(folder).to_str().unwrap()]).unwrap();
        assert_eq!(to.rows("").await, from.rows("").await, "{folder}");
    }
}

#[tokio::test]
async fn no_record_of_a_deletion_names_an_erased_user() {
    let database = with_deletions().await;
    database.run("export after").unwrap();
    database.request(&[erase("a")]).await;
    database.run("import after").unwrap();
    database.run("export last").unwrap();
    let manifest: Value = serde_json::from_str(&database.load("last/manifest.json")).unwrap();
    let users: Vec<_> = manifest["removals"].as_array().unwrap().iter().map(|removal| &removal["user"]).collect();
    assert_eq!(users, [&Value::Null]);
}

/// Moves the store on as if that many commits had passed.
async fn skip_positions(database: &Database, count: i64) {
    database
        .execute(&format!("INSERT INTO tastemaker_log SELECT position + {count}, 0, 0, 0, '[]' FROM tastemaker_state"))
        .await;
    database.execute(&format!("UPDATE tastemaker_state SET position = position + {count}")).await;
}

#[tokio::test]
async fn deleting_a_user_clears_every_log_entry_that_names_them_and_reads_no_other() {
    let database = Database::new().await;
    let [gone, friend, y] = ["gone", "friend", "y"].map(Id::trusted);
    for edit in [
        rate("gone", "x", 1.0, Some(1)),
        rate("gone", "x", 2.0, Some(2)),
        rate("gone", "y", 2.0, Some(2)),
        Edit::Delete { entity: Entity::Item, id: y },
        Edit::Trust(Edge::new(friend.clone(), gone.clone(), None).unwrap()),
        Edit::Untrust { truster: friend, trustee: gone },
    ] {
        database.request(&[edit]).await;
        skip_positions(&database, 700).await;
    }
    database.pipe("gone,z,4\nfriend,z,4\n", &["import", "--ratings", "-"]).unwrap();
    // A search of the log's text would fail on this entry.
    database.execute(r#"UPDATE tastemaker_log SET changes = 'damaged "gone"' WHERE position = 0"#).await;
    database.request(&[erase("gone")]).await;
    let log = database.texts("SELECT changes FROM tastemaker_log WHERE position > 0").await.concat();
    assert!(!log.contains("gone") && log.contains("friend"), "{log}");
    assert_eq!(database.texts("SELECT other_id FROM tastemaker_removals").await, ["y"]);
}

#[tokio::test]
async fn the_index_of_the_log_is_pruned_with_it() {
    let database = Database::new().await;
    database.request(&[rate("old", "x", 1.0, None)]).await;
    database.execute("UPDATE tastemaker_log SET committed_at = 0").await;
    skip_positions(&database, 5000).await;
    database.request(&[rate("new", "x", 1.0, None)]).await;
    let (store, sql) = (database.open().await, "SELECT CAST(position AS TEXT) FROM tastemaker_mentions");
    store.prune_log().await.unwrap();
    assert_eq!(database.texts(sql).await.len(), 2, "the log keeps what has yet to be credited");
    assert!(store.credit(&database.settings(&[]).outcomes, tastemaker::domain::Time::now()).await.unwrap());
    store.prune_log().await.unwrap();
    assert_eq!(database.texts(sql).await, ["5002"]);
}
