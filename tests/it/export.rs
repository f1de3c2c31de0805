//! An export holds everything, and is safe to open.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tastemaker::{
    domain::{Edge, Edit, Entity, Id, Interaction, Limits, Patch, Time},
    store::ImportOptions,
};

use crate::{
    commands::{assert_says, erase, fixture, rate},
    database::Database,
};

/// Pieces of text that mean something to some reader of CSV.
const PIECES: [&str; 24] = [
    "a", "007", "7", "7.0", " ", "\u{a0}", "\u{feff}", ",", ";", "|", "::", "\"", "'", "=", "-", "@", "\\", "\\.",
    "NULL", "total", "user", "?", "ë", "語",
];

fn random_edit(random: &mut StdRng, limits: &Limits) -> Edit {
    let mut text = || -> String { (0..random.random_range(1..3)).map(|_| *PIECES.choose(random).unwrap()).collect() };
    let (one, other, word) = (text(), text(), text());
    let (user, item) = (Id::trusted(&one), Id::trusted(&other));
    let time = random.random_bool(0.7).then(|| random.random_range(-1_000_000_000_000..1_700_000_000_000));
    match random.random_range(0..4) {
        0 => {
            let mut amount = || random.random_bool(0.5).then(|| f64::from(random.random::<i32>()) / 1e3);
            let event = Interaction::new(user, item, "view".into(), time.map(Time));
            Edit::Interact(Interaction { quantity: amount(), value: amount(), ..event })
        }
        1 if user != item => Edit::Trust(Edge::new(user, item, Some(random.random_range(0.001..1.0))).unwrap()),
        2 => {
            let values = [
                json!(word),
                json!("a\nb"),
                json!(random.random::<f64>()),
                json!(u64::MAX),
                json!([word, 1, true]),
                json!([]),
            ];
            let attributes = [(other, values.choose(random).unwrap().clone()), ("name".into(), Value::from(one))];
            let entity = *[Entity::User, Entity::Item].choose(random).unwrap();
            Edit::Describe {
                entity,
                id: user,
                patch: Patch::new(attributes.into_iter().collect(), limits).unwrap(),
                replace: false,
            }
        }
        _ => rate(&one, &other, f64::from(random.random_range(-2_000_000..=2_000_000)) / 1e6, time),
    }
}

#[tokio::test]
async fn export_then_import_keeps_everything_from_sqlite_to_the_store_under_test_and_back() {
    for seed in 0..4 {
        let (mut random, first) = (StdRng::seed_from_u64(seed), Database::sqlite());
        let (store, limits) = (first.open().await, first.settings(&[]).limits);
        let mut import = store.import().await.unwrap();
        import.add(&(0..1500).map(|_| random_edit(&mut random, &limits)).collect::<Vec<_>>()).await.unwrap();
        import.commit(&ImportOptions { scale: "-2..2".parse().ok(), ..ImportOptions::default() }).await.unwrap();
        let back =
            Edit::Describe { entity: Entity::User, id: Id::trusted("7"), patch: Patch::default(), replace: true };
        first.request(&[erase("a"), erase("7"), back]).await;
        let expected = first.rows("").await;
        assert_eq!(first.rows("erasure").await.len(), 2);

        let mut from = first;
        for to in [Database::new().await, Database::sqlite()] {
            from.pipe("", &["export", to.folder.path().join("moved").to_str().unwrap()]).unwrap();
            to.run("import moved").unwrap();
            let rows = to.rows("").await;
            assert_eq!(rows.iter().zip(&expected).find(|(row, expected)| row != expected), None, "seed {seed}");
            assert_eq!(rows.len(), expected.len());
            from = to;
        }
    }
}

#[tokio::test]
async fn no_exported_cell_starts_a_formula() {
    let database = Database::new().await;
    database.request(&[rate("=1+1", "@x;=2", 4.0, Some(1500))]).await;
    database.run("export out").unwrap();
    assert_eq!(
        database.load("out/ratings.csv"),
        "user,item,rating,timestamp\n'=1+1,\"'@x;=2\",4,1970-01-01T00:00:01.5Z\n"
    );
}

#[tokio::test]
async fn an_export_that_lost_rows_is_refused() {
    let database = Database::new().await;
    database.pipe("", &["import", "--ratings", &fixture("clean.csv")]).unwrap();
    database.run("export out").unwrap();
    database.save("out/ratings.csv", "user,item,rating,timestamp\n");
    assert_says(&database.run("import out").unwrap_err(), &["has 0 rows, but the export wrote 6"]);
}

#[tokio::test]
async fn an_export_replaces_an_earlier_one_but_no_other_files() {
    let database = Database::new().await;
    database.run("export out").unwrap();
    database.run("export out").unwrap();
    database.run("import out").unwrap();
    database.save("ratings.csv", "mine");
    assert_says(&database.run("export .").unwrap_err(), &["ratings.csv that no export wrote"]);
    assert_eq!(database.load("ratings.csv"), "mine");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mailing_holds_the_lists_that_the_server_gives_and_no_formula() {
    assert!(Database::new().await.run("export out --recommendations 3").unwrap_err().contains("tastemaker train"));
    let (database, app) = crate::app::trained(&[]).await;
    let top = app.list("/recommend/1?n=3").await;
    app.post("/items", serde_json::json!({"item": top[0], "attributes": {"title": "=1+1"}})).await;
    database.run("export out --recommendations 3").unwrap();
    let mailing = database.load("out/recommendations.csv");
    let rows: Vec<Vec<&str>> = mailing.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!((rows.len(), &rows[1][..4]), (1 + 3 * crate::app::USERS, &["1", "1", &top[0], "'=1+1"][..]));
    assert_eq!(rows[1..4].iter().map(|row| row[2]).collect::<Vec<_>>(), top);
}

/// The folder was written by release 0.1.0, and is never made anew.
#[tokio::test]
async fn an_export_of_the_first_format_imports_whole() {
    let database = Database::new().await;
    let folder = fixture("../stored/1-export");
    let manifest: Value = serde_json::from_str(include_str!("../stored/1-export/manifest.json")).unwrap();
    let erasure = format!("erasure {} {}", Id::trusted("gone").digest().0, manifest["erasures"][0]["time"]);
    let expected = [
        "dismiss bo y undated",
        &erasure,
        r#"item x {"genres":["Drama","War"],"title":"The Paper Comet","year":1999}"#,
        r#"item y {"available":false}"#,
        "purchase al x 1700000100000",
        "rating al x 4.5 1700000000000",
        "rating bo y 2 undated",
        "scale 0..10",
        "trust al bo 0.5",
        r#"user al {"club":"Drama"}"#,
        "user bo {}",
        "view al x 1700000050000",
    ];
    for _ in 0..2 {
        database.pipe("", &["import", &folder]).unwrap();
        assert_eq!(database.rows("").await, expected);
    }
}
