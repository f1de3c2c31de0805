//! An import stores all of its rows or none, beside other readers and writers.

use std::io::{BufRead, BufReader};

use tastemaker::store::{ImportOptions, Store, Tally};

use crate::{
    commands::{assert_says, erase, fixture, rate},
    database::Database,
};

const IMPORT: [&str; 3] = ["import", "--ratings", "-"];

#[tokio::test]
async fn the_summary_says_how_the_file_was_read_and_counts_its_repeats() {
    let summary = Database::new().await.pipe("", &["import", "--ratings", &fixture("repeats.csv")]).unwrap();
    let counts = "ratings: 6 written; 2 repeated, older or unchanged";
    assert_says(&summary, &["UTF-8, separated by commas, header on line 1", "scale: 1..5", counts]);
}

#[tokio::test]
async fn a_dry_run_checks_every_row_and_stores_nothing() {
    let database = Database::new().await;
    let dry_run = |name| database.pipe("", &["import", "--dry-run", "--ratings", &fixture(name)]);
    assert_says(&dry_run("other-names.csv").unwrap(), &["item = \"movieId\"", "nothing was stored"]);
    assert_says(&dry_run("refuse-bad-rating.csv").unwrap_err(), &["line 8"]);
    assert!(database.rows("").await.is_empty());
}

#[tokio::test]
async fn skipped_rows_are_written_to_a_file_and_the_rest_is_stored() {
    let database = Database::new().await;
    database.save("in.csv", "user,item,rating\n=a,x,four\nb,x,2\n");
    assert_says(&database.run("import --ratings in.csv --skip-bad-rows").unwrap(), &["skipped: 1", "bad-rows.csv"]);
    assert_eq!(database.rows("rating").await, ["rating b x 2 undated"]);
    let row = r#"in.csv,2,rating,"rating ""four"" is not a number","'=a,x,four""#;
    assert_eq!(database.load("bad-rows.csv"), format!("file,line,column,problem,row\n{row}\n"));
}

#[tokio::test]
async fn the_later_time_wins_and_an_undated_rating_never_replaces_a_dated_one() {
    let database = Database::new().await;
    database.pipe("user,item,rating,time\na,w,1,\na,x,1,200\na,y,1,200\na,z,1,200\n", &IMPORT).unwrap();
    database.pipe("user,item,rating,time\na,w,2,\na,x,2,\na,y,2,100\na,z,2,200\na,z,3,200\na,z,4,\n", &IMPORT).unwrap();
    let expected = ["rating a w 2 undated", "rating a x 1 200000", "rating a y 1 200000", "rating a z 3 200000"];
    assert_eq!(database.rows("rating").await, expected);
}

#[tokio::test]
async fn the_scale_stays_until_it_is_changed_to_one_that_every_rating_fits() {
    let database = Database::new().await;
    let with_scale = |rows, scale| database.pipe(rows, &[&IMPORT[..], &["--scale", scale]].concat());
    database.pipe("a,x,2\n", &IMPORT).unwrap();
    assert_says(&database.pipe("a,y,8\n", &IMPORT).unwrap_err(), &["outside the scale 1..5"]);
    assert_says(&with_scale("a,y,8\n", "3..10").unwrap_err(), &["stored ratings run from 2"]);
    with_scale("a,y,-8\n", "-10..10").unwrap();
    assert_eq!(database.rows("scale").await, ["scale -10..10"]);
}

#[tokio::test]
async fn a_deleted_user_comes_back_only_with_rows_from_after_the_deletion() {
    let database = Database::new().await;
    database.request(&[rate("gone", "x", 1.0, None), erase("gone")]).await;
    database.execute("UPDATE tastemaker_erasures SET erased_at = 200000").await;
    database.save("ratings.csv", "user,item,rating,time\ngone,old,2,100\ngone,undated,2,\nb,x,2,\n");
    database.save("trust.csv", "b,gone\n");
    database.save("users.csv", "user,age\ngone,30\n");
    assert_says(
        &database.run("import .").unwrap(),
        &["ratings: 1 written; 2 left out", "trust: 1 left", "users: 1 left"],
    );
    assert!(database.rows("").await.iter().all(|row| !row.contains("gone") && !row.contains("old")));

    database.pipe("user,item,rating,time\ngone,new,2,300\n", &IMPORT).unwrap();
    database.run("import .").unwrap();
    assert_eq!(database.rows("rating gone").await, ["rating gone new 2 300000", "rating gone undated 2 undated"]);
}

#[tokio::test]
async fn others_read_and_write_while_an_import_gathers_its_rows() {
    let database = Database::new().await;
    let (importer, server) = (database.open().await, database.open().await);
    let mut import = importer.import().await.unwrap();
    import.add(&[rate("a", "x", 1.0, Some(1)), rate("a", "y", 1.0, Some(1))]).await.unwrap();
    server.write(&[&rate("a", "x", 5.0, Some(2))]).await.unwrap();
    assert_eq!(server.snapshot(None).await.unwrap().tables.ratings.len(), 1);
    let imported = import.commit(&ImportOptions::default()).await.unwrap();
    assert_eq!(imported.ratings, Tally { given: 2, written: 1, ..Tally::default() });
    assert_eq!(database.rows("rating").await, ["rating a x 5 2", "rating a y 1 1"]);
}

#[tokio::test]
async fn an_import_that_was_dropped_leaves_nothing_in_the_way_of_the_next() {
    let database = Database::new().await;
    let settings = database.settings(&["database.connections=1"]);
    let store = Store::open(&settings.database, &settings.limits).await.unwrap();
    for user in ["dropped", "dry", "b", "c"] {
        let mut import = store.import().await.unwrap();
        import.add(&[rate(user, "x", 1.0, None)]).await.unwrap();
        if user != "dropped" {
            import.commit(&ImportOptions { dry_run: user == "dry", ..ImportOptions::default() }).await.unwrap();
        }
    }
    assert_eq!(database.rows("rating").await, ["rating b x 1 undated", "rating c x 1 undated"]);
}

fn many_ratings() -> String {
    (0..120_000).map(|row| format!("{},{},{}\n", row % 1000, row / 1000, 1 + row % 5)).collect()
}

#[tokio::test]
async fn a_killed_import_stores_all_or_nothing() {
    let database = Database::new().await;
    database.save("ratings.csv", many_ratings());
    let mut child = database.command(&["import", "."]).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("scale")));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!([0, 120_000 + 1000 + 120 + 1].contains(&database.rows("").await.len()));
}

#[tokio::test]
async fn a_failure_after_the_rows_were_merged_stores_nothing() {
    let database = Database::new().await;
    database.save("ratings.csv", many_ratings());
    database.open().await;
    database.execute("ALTER TABLE tastemaker_history ADD COLUMN unset BIGINT CHECK (unset IS NOT NULL)").await;
    assert_says(&database.run("import .").unwrap_err(), &["nothing was stored"]);
    assert!(database.rows("").await.is_empty());
}

#[tokio::test]
async fn a_large_first_import_leaves_the_indexes_as_they_were() {
    for (repeat, rating) in [("", 1), ("0,0,5\n", 5)] {
        let database = Database::new().await;
        database.save("ratings.csv", many_ratings() + repeat);
        database.open().await;
        let indexes = match database.url.starts_with("sqlite") {
            true => "SELECT sql FROM sqlite_schema WHERE tbl_name = 'tastemaker_ratings' ORDER BY 1",
            false => {
                "SELECT indexdef FROM pg_indexes
                 WHERE schemaname = current_schema AND tablename = 'tastemaker_ratings' ORDER BY 1"
            }
        };
        let before = database.texts(indexes).await;
        assert_says(&database.run("import .").unwrap(), &["ratings: 120000 written"]);
        assert_eq!((before.len(), database.texts(indexes).await), (2, before));
        assert_eq!(database.rows("rating 0 0 ").await, [format!("rating 0 0 {rating} undated")]);
    }
}
