//! Servers follow a small import through the log, and reload after any other.

use serde_json::{Value, json};
use tastemaker::domain::{Change, Edit, Entity, Id};

use crate::{
    app::{App, trained},
    commands::{erase, rate},
    database::Database,
};

/// The changes that a command logs, or `None` if it tells servers to reload.
async fn logged(database: &Database, line: &str) -> Option<Vec<Change>> {
    let store = database.open().await;
    let before = store.last_mark().await.unwrap();
    database.run(line).unwrap();
    let commit = store.commits_after(before, 1).await.unwrap().unwrap().pop();
    commit.map_or(Some(Vec::new()), |commit| commit.is_whole.then_some(commit.changes))
}

#[tokio::test]
async fn an_import_logs_only_what_it_changed_however_many_rows_it_repeats() {
    let database = Database::new().await;
    database.request(&[rate("a", "x", 1.0, Some(200_000)), rate("gone", "x", 1.0, None), erase("gone")]).await;
    let many: String = (0..10_001).map(|user| format!("{user},x,4,\n")).collect();
    database.save("ratings.csv", format!("user,item,rating,time\n{many}"));
    assert_eq!(logged(&database, "import .").await, None);
    assert_eq!(logged(&database, "import .").await, Some(Vec::new()));
    database.save("ratings.csv", format!("user,item,rating,time\n{many}a,x,2,100\ngone,x,2,100\nb,y,2,\nb,y,3,\n"));
    let changes = logged(&database, "import .").await.unwrap();
    let edits: Vec<_> = changes.iter().map(|change| change.rating().cloned().map(Edit::Rate)).collect();
    assert_eq!(edits, [Some(rate("b", "y", 3.0, None))]);
}

#[tokio::test]
async fn servers_reload_after_a_change_that_the_log_cannot_spell_out() {
    let database = Database::new().await;
    database.request(&[rate("a", "x", 1.0, None), rate("b", "x", 1.0, None)]).await;
    database.save("a.csv", "a,x,2\n");
    database.save("plays.csv", "a,x,listen\n");
    for flags in [
        "--ratings a.csv --scale 0..10",
        "--interactions plays.csv",
        "--ratings a.csv --replace --dumped-at now --max-delete 100",
    ] {
        assert_eq!(logged(&database, &format!("import {flags}")).await, None, "{flags}");
    }
}

async fn answers(app: &App) -> Vec<Value> {
    let mut answers = vec![app.metrics().await["rows"].take()];
    for path in ["/items/1", "/items/fresh", "/users/new", "/users/friend"] {
        answers.push(app.get(path).await);
    }
    for user in ["1", "2", "new", "friend"] {
        answers.push(json!(app.list(&format!("/recommend/{user}")).await));
        answers.push(json!((app.predict(user, "fresh").await * 100.0).round()));
    }
    answers
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_followed_small_imports_answers_as_a_fresh_one() {
    let (database, app) = trained(&[]).await;
    database.request(&[erase("5"), Edit::Delete { entity: Entity::Item, id: Id::trusted("9") }]).await;
    database
        .save("ratings.csv", "user,item,rating,time\nnew,1,5,\nnew,7,1,100\nnew,7,4,200\n1,fresh,5,\n5,1,1,\n2,9,1,\n");
    database.save("interactions.csv", "user,item,kind,time\n2,fresh,purchase,\nnew,13,view,100\nnew,13,view,200\n");
    database.save("trust.csv", "truster,trustee,weight\nfriend,1,0.5\nfriend,2,1\n");
    database.save("items.csv", "item,title\n1,Renamed\nfresh,Fresh\n");
    database.save("users.csv", "user,age\nnew,30\n");
    assert!(logged(&database, "import .").await.is_some());

    database.run("export dump").unwrap();
    for (file, gone) in [("dump/ratings.csv", "new,1,"), ("dump/trust.csv", "friend,2,")] {
        let text = database.load(file);
        database.save(file, text.split_inclusive('\n').filter(|line| !line.starts_with(gone)).collect::<String>());
    }
    let replace = "import --ratings dump/ratings.csv --trust dump/trust.csv --replace --dumped-at now";
    let deletions = logged(&database, replace).await.unwrap();
    assert!(matches!(deletions[..], [Change::Unrated { .. }, Change::Untrusted { .. }]), "{deletions:?}");

    // A server answers a write once it has applied every commit up to that one.
    assert_eq!(app.rate("last", "1").await, Some(200));
    let fresh = database.serve(&["server.role=serve"]).await;
    assert_eq!(answers(&app).await, answers(&fresh).await);
}
