//! Requests that are too large, too deep, endless or too slow, against a server with little memory.
#![cfg(target_os = "linux")]

use std::{process::Command, time::Duration};

use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{app::Client, database::Database, process::Process};

/// Of address space, which the allocator reserves in large steps. The endless bodies alone would take more.
const MEMORY_KIB: usize = 800_000;
const HEAD_BYTES: usize = 128 * 1024;
const ENDLESS_HEAD: &str = "GET / HTTP/1.1\r\nA: ";

/// Sends `start`, then `again` for as long as the server listens, with pauses. Returns the status, if one came.
async fn status_of(app: &Client, start: &str, again: &str, pause: Duration) -> Option<u16> {
    let mut stream = TcpStream::connect(app.url.trim_prefix("http://")).await.unwrap();
    let ((mut reader, mut writer), mut line) = (stream.split(), [0; 12]);
    let sending = async {
        _ = writer.write_all(start.as_bytes()).await;
        while !again.is_empty() && writer.write_all(again.as_bytes()).await.is_ok() {
            tokio::time::sleep(pause).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        read = reader.read_exact(&mut line) => read.ok().map(|_| str::from_utf8(&line[9..]).unwrap().parse().unwrap()),
        never = sending => never,
    }
}

fn head(line: &str, header: &str) -> String {
    format!("{line} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n")
}

#[tokio::test(flavor = "multi_thread")]
async fn hostile_requests_are_refused_under_a_memory_cap_while_others_are_served() {
    let database = Database::new().await.with_first_model().await;
    // With the other time limits out of reach, only the guards under test can end these requests.
    let serve = database.serving(&["server.stall_time=2s", "server.idle_time=1h", "limits.request_time=1h"]);
    let mut capped = Command::new("sh");
    capped
        .args(["-c", &format!("ulimit -d {MEMORY_KIB} && exec \"$@\""), "sh"])
        .arg(serve.get_program())
        .args(serve.get_args());
    // Threads' stacks count against the cap.
    capped.envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2")]);
    let app = Process::start(capped).await;
    app.until_serving(1).await;

    let whole = async |line: &str, body: String| {
        let request = head(line, &format!("Content-Length: {}", body.len())) + &body;
        assert_eq!(status_of(&app, &request, "", Duration::ZERO).await, Some(400), "{line} {}", &body[..60]);
    };
    let (chunked, drip) =
        (head("POST /ratings", "Transfer-Encoding: chunked") + "FFFFFFFFF\r\n", Duration::from_millis(300));
    let (spaces, slow) = (" ".repeat(1 << 20), head("POST /ratings", "Content-Length: 100000"));
    let attack = async {
        let oversized = head("POST /items", "Content-Length: 9000000000");
        assert_eq!(status_of(&app, &oversized, "", drip).await, Some(413));
        let objects = format!("{}0{},", r#"{"a":"#.repeat(100), "}".repeat(100)).repeat(25_000);
        for (line, start, end) in [
            ("POST /items", r#"{"item": 1, "attributes": {"a": ["#, "0]}}"),
            ("PUT /items/1", r#"{"attributes": {"a": ["#, "0]}}"),
            ("POST /recommend", r#"{"user_attributes": {"a": ["#, "0]}}"),
            ("POST /predict", r#"{"pairs": [{"item": 1, "user": ["#, "0]}]}"),
        ] {
            whole(line, format!("{start}{}", "[".repeat(900_000))).await;
            whole(line, format!("{start}{objects}{end}")).await;
            whole(line, format!("{start}{}{end}", "0,".repeat(8_000_000))).await;
        }
        // One byte too many, and then silence: only the limit on size can give these answers, and they cannot be lost.
        let limit = database.settings(&[]).limits.body_bytes;
        assert_eq!(status_of(&app, &(chunked.clone() + &" ".repeat(limit + 1)), "", drip).await, Some(413));
        let long_head = ENDLESS_HEAD.to_owned() + &"a".repeat(HEAD_BYTES - ENDLESS_HEAD.len());
        assert_eq!(status_of(&app, &long_head, "", drip).await, Some(431));
        let (endless, endless_heads, dripped, stalled, dripped_heads) = tokio::join!(
            join_all((0..60).map(|_| status_of(&app, &chunked, &spaces, Duration::ZERO))),
            join_all((0..20).map(|_| status_of(&app, ENDLESS_HEAD, &spaces, Duration::ZERO))),
            join_all((0..50).map(|_| status_of(&app, &slow, " ", drip))),
            join_all((0..50).map(|_| status_of(&app, &slow, "", drip))),
            join_all((0..50).map(|_| status_of(&app, ENDLESS_HEAD, "a", drip))),
        );
        // A refusal may be lost when the server hangs up on a client that is still sending, but not most of them.
        for (statuses, refusals) in [(endless, &[408, 413, 503][..]), (endless_heads, &[431]), (dripped, &[408])] {
            let answered: Vec<_> = statuses.iter().flatten().collect();
            assert!(2 * answered.len() > statuses.len(), "{statuses:?}");
            assert!(answered.iter().all(|status| refusals.contains(status)), "{statuses:?}");
        }
        assert_eq!(dripped_heads, [None; 50]);
        assert_eq!(stalled, [Some(408); 50]);

        // A client that never reads is dropped, which its next write shows.
        let mut deaf = TcpStream::connect(app.url.trim_prefix("http://")).await.unwrap();
        while deaf.write_all(head("GET /openapi.json", "A: b").repeat(100).as_bytes()).await.is_ok() {}
    };
    // Apart from the attack, which keeps its own task busy.
    let other = (*app).clone();
    let others = tokio::spawn(async move {
        for item in 0.. {
            assert_eq!(
                (other.list("/recommend/1").await.len(), other.rate("other", item % 100).await),
                (10, Some(200))
            );
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    tokio::time::timeout(Duration::from_secs(120), attack).await.expect("every hostile request should end");
    assert!(!others.is_finished() && app.get("/users/other").await["ratings"].as_u64() > Some(10));
}
