//! The demo starts, and the commands in the docs work against it.

use std::io::{BufRead, BufReader};

use crate::{app::Client, database::Database, process::Running};

/// Sends what a `curl` line would, so that the tests need no curl.
async fn curl(client: &Client, line: &str) {
    let mut words = shlex::split(line).unwrap().into_iter().skip(1);
    let (mut method, mut path, mut headers, mut body) = (None, String::new(), Vec::new(), None);
    while let Some(word) = words.next() {
        match word.as_str() {
            "-X" => method = words.next(),
            "-H" => headers.extend(words.next()),
            "-d" => body = words.next(),
            url => path = url.strip_prefix("localhost:8080").or(url.strip_prefix(&client.url)).unwrap().into(),
        }
    }
    let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }.into());
    let request = client.request(&format!("{method} {path}")).body(body.unwrap_or_default());
    let request = headers
        .iter()
        .filter_map(|header| header.split_once(": "))
        .fold(request, |request, (name, value)| request.header(name, value));
    let response = request.send().await.unwrap();
    let (status, answer) = (response.status(), response.text().await.unwrap());
    assert!(status.is_success() && !answer.contains(r#""items":[]"#), "{line}: {status} {answer}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_demo_says_that_it_is_made_up_and_answers_every_documented_command() {
    let database = Database::new().await;
    let mut demo = Running(
        database.command(&["demo", "--listen", "127.0.0.1:0"]).stderr(std::process::Stdio::null()).spawn().unwrap(),
    );
    let mut printed = Vec::new();
    for line in BufReader::new(demo.0.stdout.take().unwrap()).lines() {
        printed.push(line.unwrap());
        if printed[printed.len() - 1].ends_with("/docs") {
            break;
        }
    }
    assert!(printed[0].contains("made up"), "{printed:?}");
    let viewer = printed[printed.len() - 1].rsplit(' ').next().unwrap();
    let client = Client::new(viewer.trim_end_matches("/docs").into());
    let documented = [
        include_str!("../../README.md"),
        include_str!("../../docs/shop.md"),
        include_str!("../../docs/outcomes.md"),
        include_str!("../../docs/api.md"),
    ]
    .into_iter()
    .flat_map(str::lines)
    .filter(|line| line.starts_with("curl "));
    let commands: Vec<_> =
        documented.chain(printed.iter().filter_map(|line| Some(&line[line.find("curl ")?..]))).collect();
    assert!(commands.len() > 20);
    for line in commands {
        curl(&client, line).await;
    }
    assert!(client.get("/docs/viewer.js").await.as_str().unwrap().contains("validatorUrl: null"));
    assert!(database.rows("").await.is_empty(), "the demo must leave the configured store alone");
}
