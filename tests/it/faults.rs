//! Real processes that are killed, cut off from their database, or fed hostile requests.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    process::Stdio,
};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::{
    app::{Client, eventually, ratings},
    database::Database,
    docs::Running,
};

/// Starts `tastemaker serve` on a free port.
async fn process(database: &Database, overrides: &[&str]) -> (Running, Client) {
    let mut command = database.command(&["serve", "--listen", "127.0.0.1:0", "--set", "training.effort=fast"]);
    let mut running = Running(
        command.args(overrides.iter().flat_map(|setting| ["--set", setting])).stdout(Stdio::null()).spawn().unwrap(),
    );
    let mut log = BufReader::new(running.0.stderr.take().unwrap()).lines().map_while(Result::ok);
    let (found, url) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let url = log
            .by_ref()
            .inspect(|line| eprintln!("{line}"))
            .find_map(|line| Some(line[line.find("http://")?..].split(' ').next()?.to_owned()));
        _ = found.send(url);
        log.for_each(drop);
    });
    (running, Client::new(url.await.unwrap().expect("the server should start")))
}

#[tokio::test(flavor = "multi_thread")]
async fn every_acknowledged_write_survives_twenty_kills_during_writes_and_training() {
    let (database, mut acknowledged) = (Database::new().await, BTreeSet::new());
    for round in 0..20 {
        let (server, client) = process(&database, &["training.schedule=1ms", "database.lease=1ms"]).await;
        let (stored, mut count) = watch::channel(0);
        let write = async |writer: usize| {
            let (user, mut items) = (format!("{round}-{writer}"), Vec::new());
            while client
                .request("POST /ratings")
                .json(&ratings(&user, [items.len()], 4.0))
                .send()
                .await
                .is_ok_and(|answer| answer.status() == 200)
            {
                items.push(format!("rating {user} {} ", items.len()));
                stored.send_modify(|count| *count += 1);
            }
            items
        };
        let kill = async move {
            count.wait_for(|&count| count > 10 + 7 * round).await.unwrap();
            drop(server);
        };
        acknowledged.extend(tokio::join!(join_all((0..4).map(write)), kill).0.concat());
    }
    let stored: BTreeSet<_> =
        database.rows("rating").await.iter().map(|row| row.split_inclusive(' ').take(3).collect::<String>()).collect();
    assert!(acknowledged.len() > 1000 && acknowledged.is_subset(&stored));
}

#[tokio::test(flavor = "multi_thread")]
async fn three_replicas_start_together_take_overlapping_batches_and_agree() {
    let database = Database::new().await;
    // SQLite is for one machine, and cannot switch a new file to its write-ahead log from several processes at once.
    if database.url.starts_with("sqlite") {
        database.open().await.close().await;
    }
    let replicas = join_all((0..3).map(|_| process(&database, &["training.schedule=off"]))).await;
    let write = async |writer: usize| {
        for round in 0..5 {
            let row = |n: usize| json!({"user": n % 10, "item": n / 10, "rating": 1 + (writer + round + n) % 5});
            let mut batch: Vec<_> = (0..60)
                .map(row)
                .chain([json!({"user": format!("writer{writer}"), "item": round, "rating": 3})])
                .collect();
            if writer % 2 == 1 {
                batch.reverse();
            }
            replicas[writer % 3].1.post("/ratings", batch.into()).await;
        }
    };
    join_all((0..16).map(write)).await;
    assert_eq!(database.rows("rating").await.len(), 60 + 16 * 5);
    let agree = async || {
        let lists = join_all(replicas.iter().map(|replica| replica.1.get("/recommend/3?include_seen=true"))).await;
        let rounded = |list: &Value| {
            list["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| (item["predicted_rating"].as_f64().unwrap() * 100.0).round() as i64)
                .sum::<i64>()
        };
        lists
            .iter()
            .all(|list| list["model_version"] == 1 && rounded(list).abs_diff(rounded(&lists[0])) <= 1)
            .then_some(())
    };
    eventually("the replicas agree", agree).await;
    assert_eq!(replicas[0].1.get("/versions").await["versions"].as_array().unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_backup_is_noticed() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    app.post("/ratings", ratings("a", ["kept"], 4.0)).await;
    app.post("/ratings", ratings("a", ["lost"], 4.0)).await;
    // The store as it was after the first commit, and then given another second commit.
    for restore in [
        "UPDATE tastemaker_ratings SET item_id = 'other' WHERE position = 2",
        "UPDATE tastemaker_items SET id = 'other' WHERE position = 2",
        "UPDATE tastemaker_log SET token = 7 WHERE position = 2",
    ] {
        database.execute(restore).await;
    }
    eventually("the replica reloads", async || (app.list("/popular").await == ["kept", "other"]).then_some(())).await;
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Cut,
    Hung,
}

/// Forwards connections to `target` while the link is up. Returns its own address.
async fn proxy(target: String, link: watch::Receiver<Link>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut link) = (TcpStream::connect(&target).await.unwrap(), link.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = link.wait_for(|link| *link != Link::Up) => {}
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => return,
                }
                _ = link.wait_for(|link| *link != Link::Hung).await;
            });
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_DATABASE_URL"]
async fn with_the_database_cut_off_or_hung_reads_go_on_writes_get_503_and_all_recovers() {
    let (mut database, (link, watched)) = (Database::with_sample().await, watch::channel(Link::Up));
    let target = database
        .url
        .split(['@', '/'])
        .nth(3)
        .filter(|_| database.url.starts_with("postgres"))
        .expect("a URL such as postgres://USER@HOST:PORT/NAME")
        .to_owned();
    database.url = database.url.replace(&target, &proxy(target.clone(), watched).await);
    let (_server, app) = process(&database, &["database.timeout=1s", "training.schedule=off"]).await;
    app.until_serving(1).await;
    for (fault, user) in [(Link::Cut, "after-cut"), (Link::Hung, "after-hang")] {
        let before = app.get("/recommend/1").await;
        link.send_replace(fault);
        for answer in
            join_all((0..8).map(|_| app.request("POST /ratings").json(&ratings(user, ["1"], 5.0)).send())).await
        {
            let answer = answer.unwrap();
            assert!(answer.status() == 503 && answer.headers().contains_key("retry-after"));
        }
        eventually("the outage shows", async || (app.metrics().await["database_up"] == false).then_some(())).await;
        assert_eq!((app.get("/recommend/1").await, app.get("/readyz").await), (before, json!({"status": "ok"})));
        link.send_replace(Link::Up);
        eventually("writes work again", async || {
            (app.send("POST /ratings", ratings(user, ["1"], 5.0)).await.0 == 200).then_some(())
        })
        .await;
        assert_eq!(app.get(&format!("/recommend/{user}")).await["basis"], "ratings");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn oversized_nested_endless_and_stalled_requests_are_refused() {
    let database = Database::new().await;
    let app = database.serve(&["limits.body_bytes=200000", "server.stall_time=200ms"]).await;
    let status_of = async |rest: String| {
        let mut stream = TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
        _ = stream.write_all(format!("POST /items HTTP/1.1\r\nHost: localhost\r\n{rest}").as_bytes()).await;
        let mut start = [0; 12];
        stream.read_exact(&mut start).await.unwrap();
        String::from_utf8_lossy(&start[9..]).into_owned()
    };
    let nested = format!("{{\"item\": 1, \"attributes\": {{\"a\": {}", "[".repeat(100_000));
    assert_eq!(status_of("Content-Length: 9000000000\r\n\r\n".into()).await, "413");
    assert_eq!(status_of(format!("Content-Length: {}\r\n\r\n{nested}", nested.len())).await, "400");
    assert_eq!(
        status_of(format!("Transfer-Encoding: chunked\r\n\r\nFFFFFFFF\r\n{}", " ".repeat(200_001))).await,
        "413"
    );
    assert_eq!(status_of("Content-Length: 10\r\n\r\n{".into()).await, "408");
    assert!(app.list("/popular").await.is_empty());
}
