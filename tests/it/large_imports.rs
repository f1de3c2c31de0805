//! Beside a server, a large import is merged in parts. It still ends as it would have in one commit.

use serde_json::json;
use tastemaker::domain::{Edit, Entity, Id};

use crate::{
    app::eventually,
    commands::{assert_says, erase, rate},
    database::Database,
};

impl Database {
    /// Makes imports take the store for one that a server is running on.
    pub async fn served(self) -> Self {
        self.open().await.close().await;
        self.execute("UPDATE tastemaker_drift SET served_at = 9000000000000").await;
        self
    }

    async fn count(&self, table: &str) -> usize {
        self.texts(&format!("SELECT CAST(count(*) AS TEXT) FROM tastemaker_{table}")).await[0].parse().unwrap()
    }

    fn save_lines(&self, name: &str, header: &str, numbers: std::ops::Range<usize>, line: impl Fn(usize) -> String) {
        self.save(name, format!("{header}\n{}", numbers.map(|number| line(number) + "\n").collect::<String>()));
    }

    /// Each edition lacks some rows of the one before, changes some and adds some. All of them repeat keys.
    fn save_dump(&self, edition: usize) {
        let lines = |count: usize| edition * count / 2..count + edition * count / 2;
        self.save_lines("ratings.csv", "user,item,rating,time", lines(36_000), |line| {
            format!("{},{},{},{}", line / 40, line % 37 + edition * 10, 1 + line % (4 + edition), 100 + line % 3)
        });
        self.save_lines("interactions.csv", "user,item,kind,time,value", lines(3000), |line| {
            format!("{},{},purchase,{},0.1", line / 8, line % 4, 100 + line % 2)
        });
        self.save_lines("trust.csv", "truster,trustee", lines(500), |line| format!("{line},{}", line + 1));
        self.save_lines("items.csv", "item,size", lines(100), |line| format!("{line},s{}", line % (2 + edition)));
    }
}

#[tokio::test]
async fn merging_and_replacing_in_parts_gives_what_one_commit_would() {
    let mut outcomes = Vec::new();
    for database in [Database::new().await, Database::new().await.served().await] {
        let [user, item] = ["1", "2"].map(Id::trusted);
        let (unrate, delete) =
            (Edit::Unrate { user, item }, Edit::Delete { entity: Entity::Item, id: Id::trusted("5") });
        database.request(&[rate("1", "2", 1.0, None), rate("3", "5", 1.0, None), unrate, delete, erase("3")]).await;
        let (mut told, mut commits) = (Vec::new(), Vec::new());
        for (edition, flags) in [(0, ""), (0, ""), (1, "--replace --dumped-at now --max-delete 100")] {
            database.save_dump(edition);
            let before = database.count("history").await;
            told.push(
                database
                    .run(&format!("import . {flags}"))
                    .unwrap()
                    .lines()
                    .filter(|line| !line.starts_with("keeping"))
                    .collect::<String>(),
            );
            told.extend(database.rows("").await.into_iter().filter(|row| !row.starts_with("erasure")));
            commits.push(database.count("history").await - before);
        }
        outcomes.push((told, commits));
    }
    let [(at_once, few), (in_parts, many)] = &outcomes[..] else { unreachable!() };
    assert!(few == &[1, 0, 1] && many[0] > 4 && many[1] == 0 && many[2] > 4, "{few:?} {many:?}");
    assert_eq!(at_once.iter().zip(in_parts).find(|(one, other)| one != other), None);
    assert_eq!(at_once.len(), in_parts.len());
}

#[tokio::test]
async fn what_the_store_would_refuse_is_refused_before_anything_is_queued() {
    let database = Database::new().await.served().await;
    database.pipe("item,colour\nx,red\n", &["import", "--items", "-"]).unwrap();
    let before = database.rows("").await;
    database.save_dump(0);
    for (flag, rows, cause) in [
        ("--interactions", "user,item,time,value\na,x,100,1e12\na,x,100,1e12\n", "summed value"),
        ("--items", "item,size\nx,s\n", "limits.attribute_values"),
    ] {
        let words = ["import", "--ratings", "ratings.csv", flag, "-", "--set", "limits.attribute_values=1"];
        assert_says(&database.pipe(rows, &words).unwrap_err(), &["nothing was stored", cause]);
        assert_eq!((database.rows("").await, database.count("parts").await), (before.clone(), 0));
    }
}

/// The import fails at its last ratings, for as long as the trap is there.
async fn interrupt_an_import(database: &Database) {
    database
        .execute("ALTER TABLE tastemaker_ratings ADD COLUMN trap BIGINT DEFAULT 0 CHECK (trap = 1 OR user_id <> '999')")
        .await;
    database.save_lines("ratings.csv", "user,item,rating", 0..40_000, |line| format!("{},{},4", line / 40, line % 40));
    assert_says(&database.run("import .").unwrap_err(), &["saved, but only partly merged"]);
    assert_eq!((database.count("ratings").await, database.count("parts").await), (30_000, 1));
}

const REMOVE_TRAP: &str = "ALTER TABLE tastemaker_ratings DROP COLUMN trap";

#[tokio::test]
async fn the_next_command_finishes_an_import_that_stopped() {
    let database = Database::new().await.served().await;
    interrupt_an_import(&database).await;
    database.execute(REMOVE_TRAP).await;
    assert_says(&database.run("export dump --set database.lease=1s").unwrap(), &["ratings.csv: 40000 rows"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_takes_writes_during_an_import_serves_no_half_of_it_and_finishes_it() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve", "database.lease=1s"]).await;
    eventually("the server says that it runs", async || {
        (database.count("drift WHERE served_at > 0").await == 1).then_some(())
    })
    .await;
    interrupt_an_import(&database).await;
    app.post("/ratings", json!([{"user": "0", "item": "0", "rating": 1}, {"user": "998", "item": "0", "rating": 2}]))
        .await;
    app.delete("/users/1").await;
    let served = async || app.metrics().await["rows"]["ratings"].take();
    assert_eq!(served().await, 2);

    database.execute(REMOVE_TRAP).await;
    eventually("all of it serves", async || (served().await == 40_000 - 40).then_some(())).await;
    let ratings = database.rated_pairs().await;
    assert!(ratings.contains("rating 999 0 ") && !ratings.contains("rating 1 0 "));
    for (pair, rating) in [("0 0", 1), ("998 0", 2)] {
        assert_eq!(database.rows(&format!("rating {pair} {rating}")).await.len(), 1, "{pair}");
    }
}
