//! Real servers whose database stops, hangs, fills up or is restored.
#![cfg(unix)]

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    env::temp_dir,
    path::Path,
};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::{
    app::{Client, eventually, pause, ratings},
    cluster::{Cluster, database_at},
    database::Database,
    shoppers::Shoppers,
};

/// A write that waited out the request's own time limit would fail the test's patience.
const SHORT_TIMEOUT: [&str; 3] = ["database.timeout=2s", "limits.request_time=1h", "training.schedule=off"];

/// Readers, none of whom may fail, and writers.
#[derive(Default)]
struct Load {
    acknowledged: RefCell<BTreeSet<String>>,
    /// By each writer.
    refused: [Cell<usize>; 4],
}

impl Load {
    async fn during(&self, app: &Client, faults: impl Future<Output = ()>) {
        let read = async |user: usize| {
            loop {
                assert_eq!(app.list(&format!("/recommend/{user}")).await.len(), 10);
                app.get("/readyz").await;
                pause().await;
            }
        };
        let write = async |(writer, refused): (usize, &Cell<usize>)| {
            for item in 0.. {
                let user = format!("writer-{writer}-{}", item / 50);
                let answer = app.request("POST /ratings").json(&ratings(&user, [item % 50], 4.0)).send().await.unwrap();
                if answer.status() == 200 {
                    self.acknowledged.borrow_mut().insert(format!("rating {user} {} ", item % 50));
                } else {
                    assert!(answer.status() == 503 && answer.headers().contains_key("retry-after"), "{answer:?}");
                    refused.set(refused.get() + 1);
                    pause().await;
                }
            }
        };
        tokio::select! {
            () = faults => {}
            _ = join_all((1..=2).map(read)) => {}
            _ = join_all(self.refused.iter().enumerate().map(write)) => {}
        }
    }

    async fn until_writes_work(&self) {
        let before = self.acknowledged.borrow().len();
        eventually("writes work", async || (self.acknowledged.borrow().len() > before + 40).then_some(())).await;
    }

    async fn until_writes_are_refused(&self, app: &Client) {
        self.refused.iter().for_each(|refused| refused.set(0));
        eventually("every writer is refused", async || {
            self.refused.iter().all(|refused| refused.get() > 1).then_some(())
        })
        .await;
        eventually("the outage shows", async || (app.metrics().await["database_up"] == false).then_some(())).await;
        assert!(app.get("/").await.as_str().unwrap().contains("Writes are refused"));
    }

    async fn assert_nothing_is_lost(&self, database: &Database, app: &Client) {
        let stored = database.rated_pairs().await;
        assert!(self.acknowledged.borrow().is_subset(&stored));
        let level =
            async || (app.metrics().await["rows"]["ratings"] == database.rated_pairs().await.len()).then_some(());
        eventually("the server holds what the store does", level).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn while_postgres_is_stopped_reads_go_on_writes_get_503_and_all_recovers() {
    let cluster = Cluster::new(&temp_dir());
    cluster.start();
    let (database, load) = (cluster.database().with_first_model().await, Load::default());
    let app = database.process(&SHORT_TIMEOUT).await;
    let faults = async {
        for mode in ["fast", "immediate"] {
            load.until_writes_work().await;
            cluster.run(&format!("pg_ctl stop -m {mode} -D data"));
            load.until_writes_are_refused(&app).await;
            cluster.start();
        }
        load.until_writes_work().await;
    };
    let shoppers = Shoppers::default();
    load.during(&app, shoppers.during(&app, faults)).await;
    load.assert_nothing_is_lost(&database, &app).await;
    shoppers.assert_each_counts_once(&app).await;
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Cut,
    /// Connections that meet this stay open and silent for good, as after a failover.
    Hung,
}

/// Forwards connections to a local port while the link is up. Returns its own port.
async fn proxy(port: watch::Receiver<u16>, link: watch::Receiver<Link>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (port, mut link) = (*port.borrow(), link.clone());
            let Ok(mut far) = TcpStream::connect(("127.0.0.1", port)).await else { continue };
            tokio::spawn(async move {
                let hung = tokio::select! {
                    biased;
                    fault = link.wait_for(|link| *link != Link::Up) => fault.is_ok_and(|link| *link == Link::Hung),
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => false,
                };
                if hung {
                    std::future::pending::<()>().await;
                }
            });
        }
    });
    own
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn while_the_link_is_cut_or_hung_reads_go_on_writes_get_503_and_all_recovers() {
    let (cluster, (link, watched)) = (Cluster::new(&temp_dir()), watch::channel(Link::Up));
    cluster.start();
    let (database, load) = (cluster.database().with_first_model().await, Load::default());
    let proxied = database_at(proxy(watch::channel(cluster.port).1, watched).await);
    // Few enough that connections which stayed hung would take them all.
    let app = proxied.process(&[&SHORT_TIMEOUT[..], &["database.connections=3"]].concat()).await;
    let faults = async {
        for fault in [Link::Cut, Link::Hung, Link::Hung, Link::Hung] {
            load.until_writes_work().await;
            link.send_replace(fault);
            load.until_writes_are_refused(&app).await;
            link.send_replace(Link::Up);
        }
        load.until_writes_work().await;
    };
    let shoppers = Shoppers::default();
    load.during(&app, shoppers.during(&app, faults)).await;
    load.assert_nothing_is_lost(&database, &app).await;
    shoppers.assert_each_counts_once(&app).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn running_replicas_go_back_to_a_restored_dump_and_its_model() {
    let cluster = Cluster::new(&temp_dir());
    cluster.start();
    let database = cluster.database().with_first_model().await;
    let replicas = join_all((0..2).map(|_| database.process(&["training.schedule=off"]))).await;
    replicas[0].until_serving(1).await;
    replicas[0].put("/scenarios/home", json!({"n": 3, "record": true})).await;
    let variants = json!([{"name": "usual"}, {"name": "longer", "parameters": {"n": 5}}]);
    replicas[0].put("/experiments/length", json!({"scenario": "home", "goal": "purchase", "variants": variants})).await;
    replicas[0].get("/recommend/1?scenario=home").await;
    replicas[0].post("/users/1/merge", json!({"from": "guest"})).await;
    cluster.run("pg_dump --format=custom --table='tastemaker_*' --file=backup postgres");
    replicas[0].post("/ratings", ratings("later", ["1"], 5.0)).await;
    replicas[0].get("/recommend/2?scenario=home").await;
    replicas[0].post("/experiments/length/stop", json!({})).await;
    replicas[0].delete("/scenarios/home").await;
    replicas[0].train().await;
    replicas[1].until_serving(2).await;
    let (cluster, load) = (std::sync::Arc::new(cluster), Load::default());
    let restore = async || {
        let cluster = cluster.clone();
        let restore =
            move || cluster.run("pg_restore --clean --if-exists --single-transaction --dbname=postgres backup");
        tokio::task::spawn_blocking(restore).await.unwrap();
    };
    // Under writes, a restore would now and then be the victim of a deadlock.
    let restores = async {
        for _ in 0..8 {
            load.until_writes_work().await;
            restore().await;
        }
    };
    load.during(&replicas[0], restores).await;
    restore().await;
    for replica in &replicas {
        let restored = async || {
            let list = replica.get("/recommend/later").await;
            (list["model_version"] == 1 && list["basis"] == "popularity").then_some(())
        };
        eventually("the replica has gone back", restored).await;
        eventually("the scenario is back", async || {
            (replica.send("GET /scenarios/home", Value::Null).await.0 == 200).then_some(())
        })
        .await;
        assert_eq!(replica.get("/scenarios/home/outcomes").await["total"]["impressions"], 1);
        assert!(replica.get("/recommend/1?scenario=home&record=false").await["variant"].is_string());
        assert_eq!(replica.get("/users/1/export").await["merged"], json!(["guest"]));
    }
    replicas[1].post("/ratings", ratings("after", ["1"], 5.0)).await;
    eventually("writes spread again", async || {
        (replicas[0].get("/recommend/after").await["basis"] == "ratings").then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn a_failover_under_writes_loses_nothing_acknowledged_though_connections_first_land_on_a_standby() {
    let primary = Cluster::new(&temp_dir());
    primary.start();
    let ([heir, other], load) = (["heir", "other"].map(|name| primary.standby(name)), Load::default());
    primary.run(r#"psql -c "ALTER SYSTEM SET synchronous_standby_names = 'heir'" -c "SELECT pg_reload_conf()""#);
    primary.database().with_first_model().await;
    let ((address, target), (_link, watched)) = (watch::channel(primary.port), watch::channel(Link::Up));
    let proxied = database_at(proxy(target, watched).await);
    let app = proxied.process(&SHORT_TIMEOUT).await;
    let failover = async {
        load.until_writes_work().await;
        address.send_replace(other.port);
        primary.stop();
        app.until_logged("read-only transaction").await;
        load.until_writes_are_refused(&app).await;
        heir.run("pg_ctl promote -w -D data");
        // Nothing closes the connections to the other standby.
        address.send_replace(heir.port);
        load.until_writes_work().await;
        eventually("the metric has recovered", async || (app.metrics().await["database_up"] == true).then_some(()))
            .await;
    };
    let shoppers = Shoppers::default();
    load.during(&app, shoppers.during(&app, failover)).await;
    load.assert_nothing_is_lost(&heir.database(), &app).await;
    shoppers.assert_each_counts_once(&app).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs and PgBouncer"]
async fn replicas_and_commands_work_through_pgbouncer_in_transaction_mode() {
    let cluster = Cluster::new(&temp_dir());
    cluster.start();
    let (pooled, _pooler) = cluster.pooled().await;
    let (database, load) = (pooled.filled().await, Load::default());
    let (app, replica) =
        tokio::join!(database.process(&["training.schedule=off"]), database.process(&["training.schedule=off"]));
    replica.until_serving(1).await;
    let work = async {
        replica.put("/scenarios/home", json!({"record": true})).await;
        replica.get("/recommend/guest?scenario=home").await;
        replica.post("/users/1/merge", json!({"from": "guest"})).await;
        assert_eq!(app.get("/outcomes").await["total"]["impressions"], 1);
        load.until_writes_work().await;
    };
    load.during(&app, work).await;
    assert!(load.refused.iter().all(|refused| refused.get() == 0), "{}", app.log());
    load.assert_nothing_is_lost(&database, &replica).await;
    database.run("export copy").unwrap();
}

/// Writes until the disk is full, calls `recover` once it has room again, and goes on.
async fn fill_up(disk: &Path, database: &Database, recover: impl FnOnce()) {
    let (app, mut acknowledged) = (database.process(&SHORT_TIMEOUT).await, 0);
    app.until_serving(1).await;
    let before = database.rated_pairs().await.len();
    let mut ballast = tempfile::tempfile_in(disk).unwrap();
    assert_eq!(
        std::io::copy(&mut std::io::repeat(0), &mut ballast).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    let batch = |number: usize| {
        let rating =
            |row: usize| json!({"user": format!("{number}-{}", row / 100), "item": row % 100 + 1, "rating": 4});
        (0..2000).map(rating).collect::<Value>()
    };
    let (status, answer) = loop {
        match app.send("POST /ratings", batch(acknowledged)).await {
            (200, _) => acknowledged += 1,
            refusal => break refusal,
        }
    };
    assert_eq!(status, 503, "{answer}");
    assert_eq!(app.list("/recommend/1").await.len(), 10);
    drop(ballast);
    recover();
    let stored = database.rated_pairs().await.len() - before;
    assert!(
        stored == 2000 * acknowledged
            || (stored == 2000 * (acknowledged + 1) && answer["error"]["code"] == "outcome_unknown")
    );
    eventually("writes work", async || (app.send("POST /ratings", batch(acknowledged)).await.0 == 200).then_some(()))
        .await;
    assert_eq!(app.metrics().await["rows"]["ratings"], json!(before + 2000 * (acknowledged + 1)));
    assert_eq!(app.train().await["reason"], Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs, and TEST_SMALL_DISK: a folder on a disk of about 100 MB that it may fill"]
async fn a_full_disk_gives_an_error_and_loses_nothing_acknowledged() {
    let disk = tempfile::tempdir_in(std::env::var("TEST_SMALL_DISK").unwrap()).unwrap();
    let (file, disk) = (format!("sqlite://{}", disk.path().join("full.db").display()), disk.path().parent().unwrap());
    fill_up(disk, &Database { url: file, ..Database::sqlite() }.with_first_model().await, || {}).await;
    let cluster = Cluster::new(disk);
    cluster.start();
    // Postgres shuts itself down if its own log is what ran out of room.
    let restart = || {
        cluster.stop();
        cluster.start();
    };
    fill_up(disk, &cluster.database().with_first_model().await, restart).await;
}
