//! `import --replace` makes the store match a dump, and deletes nothing on the word of a broken one.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tastemaker::domain::{Edit, Entity, Id, Time};

use crate::{
    commands::{assert_says, rate},
    database::Database,
};

/// A site's own tables: for each file, the rest of each row by its key.
#[derive(Default)]
struct Site([BTreeMap<String, String>; 5]);

impl Site {
    fn change(&mut self, random: &mut StdRng) {
        let [user, friend, item, number] = [0..12, 12..16, 0..12, 1..6].map(|range| random.random_range(range));
        let time = 1_600_000_000 + random.random_range(0..9);
        let table = random.random_range(0..5);
        let (key, rest) = match table {
            0 => (format!("{user},{item}"), format!("{number},{time}")),
            1 => (format!("{user},{item},{},{time}", ["view", "purchase"][number % 2]), number.to_string()),
            2 => (format!("{user},{friend}"), format!("0.{number}")),
            _ => (item.to_string(), if number % 2 == 0 { format!("c{number},") } else { format!(",s{number}") }),
        };
        let rows = &mut self.0[table];
        match rows.keys().nth(random.random_range(0..20)).cloned() {
            Some(old) if rows.len() > 1 => drop(rows.remove(&old)),
            _ => drop(rows.insert(key, rest)),
        }
    }

    fn dump(&self, database: &Database) {
        let files = [
            ("ratings", "user,item,rating,time"),
            ("interactions", "user,item,kind,time,quantity"),
            ("trust", "truster,trustee,weight"),
            ("items", "item,colour,size"),
            ("users", "user,colour,size"),
        ];
        for ((name, header), rows) in files.into_iter().zip(&self.0) {
            let rows: String = rows.iter().map(|(key, rest)| format!("{key},{rest}\n")).collect();
            database.save(&format!("{name}.csv"), format!("{header}\n{rows}"));
        }
    }
}

#[tokio::test]
async fn after_random_changes_to_a_source_one_replace_leaves_the_store_equal_to_it() {
    let (mut random, mut site, synced) =
        (StdRng::seed_from_u64(1), Site::default(), [Database::new().await, Database::new().await.served().await]);
    for _ in 0..8 {
        (0..80).for_each(|_| site.change(&mut random));
        let fresh = Database::new().await;
        site.dump(&fresh);
        fresh.run("import . --scale 1..5").unwrap();
        for synced in &synced {
            site.dump(synced);
            synced.run("import . --scale 1..5 --replace --dumped-at now --max-delete 100").unwrap();
            assert_eq!(synced.rows("").await, fresh.rows("").await);
        }
    }
}

fn twenty_ratings() -> String {
    (10..30).map(|user| format!("{user},x,4\n")).collect()
}

#[tokio::test]
async fn an_empty_or_cut_off_dump_deletes_nothing() {
    let (database, dump) = (Database::new().await, twenty_ratings());
    database.pipe(&dump, &["import", "--ratings", "-"]).unwrap();
    let before = database.rows("").await;
    let piped = |text: &str| database.pipe(text, &["import", "--replace", "--dumped-at", "now", "--ratings", "-"]);
    let without_last_row = &dump[..dump.len() - 7];
    assert_says(&piped(without_last_row).unwrap_err(), &["may be cut off", "\\."]);
    assert_says(&piped("user,item,rating\n\\.\n").unwrap_err(), &["no rows"]);
    for (cut, cause) in [(0, "no rows"), (dump.len() - 8, "no line end"), (70, "lacks 10 of the 20 rows")] {
        database.save("ratings.csv", &dump[..cut]);
        assert_says(&database.run("import . --replace --dumped-at now").unwrap_err(), &[cause]);
    }
    assert_says(
        &database.run("import . --replace --dumped-at now --max-delete 50 --dry-run").unwrap(),
        &["10 deleted"],
    );
    assert_eq!(database.rows("").await, before);
    assert_says(&piped(&format!("{without_last_row}\\.\n")).unwrap(), &["unchanged; 1 deleted", "users: 1 deleted"]);
}

/// Writes of every kind, and the ratings that they leave.
async fn write_after_the_dump(database: &Database) -> Vec<String> {
    let unrate = Edit::Unrate { user: Id::trusted("10"), item: Id::trusted("x") };
    let delete = Edit::Delete { entity: Entity::Item, id: Id::trusted("y") };
    database.request(&[rate("new", "z", 5.0, None), rate("11", "x", 1.0, None), unrate, delete]).await;
    database.rows("").await
}

#[tokio::test]
async fn what_was_written_or_deleted_after_an_export_stays_so() {
    let database = Database::new().await;
    database.pipe(&(twenty_ratings() + "12,y,3\n"), &["import", "--ratings", "-"]).unwrap();
    database.run("export dump").unwrap();
    let expected = write_after_the_dump(&database).await;
    assert_says(&database.run("import dump --replace").unwrap(), &["1 kept as written after the dump"]);
    assert_eq!(database.rows("").await, expected);
}

#[tokio::test]
async fn a_dump_must_say_when_it_began_and_what_requests_wrote_since_stays() {
    let database = Database::new().await;
    database.pipe(&(twenty_ratings() + "12,y,3\n"), &["import", "--ratings", "-"]).unwrap();
    database.request(&[rate("12", "stale", 3.0, None)]).await;
    for table in ["log", "history"] {
        let age = if table == "log" { "CASE position WHEN 2 THEN 2 ELSE 3 END" } else { "3" };
        database.execute(&format!("UPDATE tastemaker_{table} SET committed_at = committed_at - 3600000 * {age}")).await;
    }
    let store = database.open().await;
    store.prune_log().await.unwrap();
    let mut expected = write_after_the_dump(&database).await;
    store.prune_log().await.unwrap();
    database.save("ratings.csv", twenty_ratings() + "12,y,3\n");
    assert_says(&database.run("import . --replace").unwrap_err(), &["--dumped-at"]);
    assert_eq!(database.rows("").await, expected);
    database.run(&format!("import . --replace --dumped-at {}", Time::now().0 - 3_600_000)).unwrap();
    expected.retain(|row| !row.contains("stale"));
    assert_eq!(database.rows("").await, expected);
}
