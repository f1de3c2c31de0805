//! Bodies in other character sets, gzipped ones, and those that are refused before their end.

use std::io::{Read, Write};

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;

use crate::database::Database;

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_is_read_in_its_charset_and_inflated_within_the_limit() {
    let database = Database::new().await;
    let app = database.serve(&["limits.body_bytes=100000"]).await;
    let send = async |kind: &str, coding: &str, body: Vec<u8>| {
        let request = app.request("POST /items").header("content-type", kind).header("content-encoding", coding);
        let answer: Value = request.body(body).send().await.unwrap().json().await.unwrap();
        answer["error"]["code"].as_str().unwrap_or("stored").to_owned()
    };
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let whole = gzipped("item,title\nc,Café\n".as_bytes());
    for (kind, coding, body, outcome) in [
        ("text/csv; charset=ISO-8859-1", "identity", b"item,title\na,Caf\xe9\n".to_vec(), "stored"),
        (
            r#"application/json;Charset="utf-16le""#,
            "gzip",
            gzipped(&utf16(r#"{"item": "b", "attributes": {"title": "Café"}}"#)),
            "stored",
        ),
        ("text/csv", "gzip", whole.clone(), "stored"),
        ("text/csv", "gzip", whole[..whole.len() - 6].to_vec(), "invalid_body"),
        ("text/csv", "gzip", b"item\nd\n".to_vec(), "invalid_body"),
        ("text/csv", "gzip", gzipped(&[b'\n'; 5_000_000]), "body_too_large"),
        ("text/csv", "br", b"item\nd\n".to_vec(), "unsupported_media_type"),
        ("text/csv; charset=runes", "identity", b"item\nd\n".to_vec(), "unsupported_media_type"),
        ("text/csv; charset=shift_jis", "identity", b"item\nd\x81".to_vec(), "invalid_text"),
    ] {
        assert_eq!(send(kind, coding, body).await, outcome, "{kind} {coding}");
    }
    assert_eq!(database.rows("item").await, ["a", "b", "c"].map(|item| format!(r#"item {item} {{"title":"Café"}}"#)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_sends_all_of_a_refused_body_before_it_reads_gets_the_refusal() {
    let database = Database::new().await;
    let app = database.serve(&["limits.body_bytes=100000"]).await;
    // Far more than the sockets' buffers hold.
    let body = vec![b' '; 30_000_000];
    for (path, status) in [("/items", 413), ("/nowhere", 404)] {
        let (mut stream, mut answer) =
            (std::net::TcpStream::connect(app.url.trim_prefix("http://")).unwrap(), String::new());
        write!(stream, "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        stream.write_all(&body).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains("connection: close"), "{answer}");
    }
    for (coding, body) in [("identity", b"{}".to_vec()), ("gzip", gzipped(b"{}"))] {
        let answer = app.request("POST /items").header("content-encoding", coding).body(body).send().await.unwrap();
        assert_eq!((answer.status().as_u16(), answer.headers().get("connection")), (400, None), "{coding}");
    }
}
