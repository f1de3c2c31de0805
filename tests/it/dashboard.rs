//! The dashboard's pages and access rules, without a browser.

use serde_json::{Value, json};

use crate::{
    app::{App, encoded, trained},
    commands::assert_says,
    database::Database,
};

pub const HOSTILE_TITLE: &str = "<script>alert(1)</script> & \"Co\"";

struct Visit {
    status: u16,
    headers: reqwest::header::HeaderMap,
    text: String,
}

/// `line` is a method and a path. A redirect is not followed.
async fn visit(app: &App, line: &str, headers: &[(&str, &str)], form: &str) -> Visit {
    let (method, path) = line.split_once(' ').unwrap();
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let request = client.request(method.parse().unwrap(), format!("{}{path}", app.url)).body(form.to_owned());
    let answer =
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).send().await.unwrap();
    Visit { status: answer.status().as_u16(), headers: answer.headers().clone(), text: answer.text().await.unwrap() }
}

async fn cookie_for(app: &App, key: &str) -> Option<String> {
    let answer = visit(app, "POST /dashboard/sign-in", &[], &format!("key={key}")).await;
    let cookie = answer.headers.get("set-cookie")?.to_str().unwrap();
    assert!(cookie.contains("HttpOnly") && !cookie.contains(key), "{cookie}");
    cookie.split(';').next().map(String::from)
}

async fn cookie_name(app: &App, key: &str) -> String {
    cookie_for(app, key).await.unwrap().split('=').next().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn signing_in_leads_on_to_the_page_that_was_asked_for_and_each_store_has_its_own_cookie() {
    const KEY: &str = "read-key-of-the-tests";
    let (one, other, setting) = (Database::new().await, Database::new().await, format!("access.read_key={KEY}"));
    let (app, neighbour) = (one.serve(&[&setting]).await, other.serve(&[&setting]).await);
    assert_ne!(cookie_name(&app, KEY).await, cookie_name(&neighbour, KEY).await);
    let sent_to = |visit: Visit| visit.headers["location"].to_str().unwrap().to_owned();
    let sign_in = sent_to(visit(&app, "GET /dashboard/explore?user=1", &[], "").await);
    assert!(
        visit(&app, &format!("GET {sign_in}"), &[], "").await.text.contains(r#"value="/dashboard/explore?user=1""#)
    );
    for (next, led_to) in
        [("/dashboard/models", "/dashboard/models"), ("//elsewhere.example", "/"), ("https://elsewhere.example/", "/")]
    {
        assert_eq!(
            sent_to(visit(&app, "POST /dashboard/sign-in", &[], &format!("key={KEY}&next={next}")).await),
            led_to
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_may_do_what_its_key_may_and_only_on_the_dashboard() {
    let keys = ["metrics", "read", "write", "admin"].map(|role| format!("access.{role}_key={role}-key-of-the-tests"));
    let (database, app) = trained(&keys.each_ref().map(String::as_str)).await;
    let routes = [
        ("GET /", 0, 200),
        ("GET /dashboard/models", 1, 200),
        ("GET /dashboard/explore?user=1", 1, 200),
        ("POST /dashboard/rate?user=1", 2, 303),
        ("GET /dashboard/experiments", 1, 200),
        ("GET /dashboard/scenario", 3, 200),
        ("POST /dashboard/scenario", 3, 400),
        ("POST /dashboard/experiments", 3, 400),
        ("POST /dashboard/stop", 3, 400),
        ("POST /dashboard/train", 3, 303),
        ("POST /dashboard/pin/1", 3, 303),
        ("POST /dashboard/release/1", 3, 303),
        ("POST /dashboard/shift", 3, 404),
    ];
    assert_eq!(cookie_for(&app, "guess").await, None);
    let mut cookie = format!("{}=forged", cookie_name(&app, "read-key-of-the-tests").await);
    for (line, ..) in routes {
        let answer = visit(&app, line, &[("cookie", &cookie)], "item=2&rating=5").await;
        assert!(answer.status == 303 && answer.headers["location"].to_str().unwrap().starts_with("/dashboard/sign-in"));
    }
    for (rank, role) in ["metrics", "read", "write", "admin"].into_iter().enumerate() {
        cookie = cookie_for(&app, &format!("{role}-key-of-the-tests")).await.unwrap();
        for (line, least, status) in routes {
            let answer = visit(&app, line, &[("cookie", &cookie)], "item=2&rating=5").await;
            assert_eq!(answer.status, if rank >= least { status } else { 403 }, "{role}: {line}");
            assert!(answer.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
        }
    }
    assert_eq!(visit(&app, "GET /versions", &[("cookie", &cookie)], "").await.status, 401);
    for elsewhere in [("sec-fetch-site", "same-site"), ("origin", "http://127.0.0.1:1"), ("origin", "null")] {
        assert_eq!(visit(&app, "POST /dashboard/train", &[("cookie", &cookie), elsewhere], "").await.status, 403);
    }
    for (keys, status) in [
        ("access.admin_key=next-key-of-the-tests,admin-key-of-the-tests", 200),
        ("access.admin_key=next-key-of-the-tests", 303),
    ] {
        assert_eq!(visit(&database.serve(&[keys]).await, "GET /", &[("cookie", &cookie)], "").await.status, status);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn explore_shows_what_the_api_answers_and_keeps_text_as_text() {
    let (_database, app) = trained(&[]).await;
    let page = async |query: &str| visit(&app, &format!("GET /dashboard/explore?{query}"), &[], "").await.text;
    let list = app.get("/recommend/1?model=tg&with=genres:Drama").await;
    let titles: Vec<_> = list["items"].as_array().unwrap().iter().map(|item| item["title"].as_str().unwrap()).collect();
    let shown = page("user=1&model=tg&with=genres:Drama").await;
    assert!(titles.len() == 10 && titles.iter().map(|title| shown.find(&format!("{title}</a>")).unwrap()).is_sorted());
    assert_says(
        &shown,
        &[
            "Because of",
            "trusted, weight 1",
            &format!("<b>{:.1}</b>", list["items"][0]["predicted_rating"].as_f64().unwrap()),
        ],
    );
    assert_says(&page("user=1&with=genres").await, &["is not name:value"]);

    let id = "<b>'&";
    app.post("/items", json!({"item": id, "attributes": {"title": HOSTILE_TITLE, "<i>": "<i>"}})).await;
    app.post("/ratings", json!({"user": id, "item": id, "rating": 5})).await;
    for query in ["title=ALERT+co".into(), format!("item={}", encoded(id)), format!("user={}", encoded(id))] {
        let shown = page(&query).await;
        assert!(
            shown.contains("&lt;script&gt;alert(1)")
                && !shown.contains("<script>")
                && !shown.contains("<i>")
                && !shown.contains(id),
            "{shown}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rating_for_a_user_who_was_just_deleted_is_not_confirmed() {
    let (_database, app) = trained(&[]).await;
    app.delete("/users/1").await;
    let answer = visit(&app, "POST /dashboard/rate?user=1", &[], "item=2&rating=5").await;
    assert!(answer.status == 400 && answer.text.contains("was not stored"), "{}", answer.text);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_lists_that_are_meant_to_be_personal_count_as_fallbacks() {
    let (_database, app) = trained(&[]).await;
    for path in ["/popular", "/dashboard/explore?user=stranger", "/recommend/stranger"] {
        assert_eq!(visit(&app, &format!("GET {path}"), &[], "").await.status, 200);
    }
    assert_says(&visit(&app, "GET /metrics", &[], "").await.text, &["answers_total{basis=\"popularity\"} 1\n"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_store_shows_how_to_load_data_and_a_refusal_shows_its_reason() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    app.train().await;
    for (path, says) in [
        ("/", "tastemaker import"),
        ("/dashboard/explore", "tastemaker import"),
        ("/dashboard/models", "The store has no ratings or interactions."),
    ] {
        assert_says(app.ok(&format!("GET {path}"), Value::Null).await.as_str().unwrap(), &[says]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_documents_examples_read_real_rows_for_those_who_may_and_write_none() {
    const KEY: &str = "read-key-of-the-tests";
    let database = Database::new().await;
    database.save("ratings.csv", "secret-user,secret-item,0.5\nsecret-user,secret-other,3\n");
    database.run("import .").unwrap();
    let app = database.serve(&[&format!("access.read_key={KEY}")]).await;
    assert!(!app.get("/openapi.json").await.to_string().contains("secret-"));
    let reader = app.with_key(KEY);
    let spec = reader.get("/openapi.json").await;
    assert_eq!(spec["components"]["schemas"]["RatingRow"]["example"]["rating"], 3.0);
    for (path, methods) in spec["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            assert!(method == "get" || !operation.to_string().contains("secret-"), "{method} {path}");
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let filled = parameters.fold(path.clone(), |path, parameter| {
                path.replace(
                    &format!("{{{}}}", parameter["name"].as_str().unwrap()),
                    parameter["example"].as_str().unwrap_or("1"),
                )
            });
            if method == "get" && (path.contains("{user}") || path.contains("{item}")) {
                assert!(filled.contains("secret-"), "{filled}");
                reader.get(&filled).await;
            }
        }
    }
}
