//! Who gets in where.

use std::collections::BTreeSet;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use tastemaker::domain::Time;

use crate::{
    app::{App, Client, ratings, trained},
    database::Database,
};

pub const KEYS: [&str; 5] = [
    "access.admin_key=admin-key-of-the-tests,next-admin-key-of-the-tests",
    "access.write_key=write-key-of-the-tests",
    "access.read_key=read-key-of-the-tests",
    "access.metrics_key=metrics-key-of-the-tests",
    "access.token_secret=the-secret-that-signs-the-tests-tokens",
];
const SECRET: &str = "the-secret-that-signs-the-tests-tokens";

fn sign(claims: Value, secret: &str, algorithm: Algorithm) -> String {
    jsonwebtoken::encode(&Header::new(algorithm), &claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap())
        .unwrap()
}

pub fn token_of(user: &str) -> String {
    sign(json!({"sub": user, "exp": Time::now().0 / 1000 + 600}), SECRET, Algorithm::HS256)
}

pub fn as_user(app: &Client, user: &str) -> Client {
    app.with_key(&token_of(user))
}

pub fn as_admin(app: &Client) -> Client {
    app.with_key("admin-key-of-the-tests")
}

pub async fn keyed(overrides: &[&str]) -> (Database, App) {
    trained(&[&KEYS, overrides].concat()).await
}

/// Each route, with the first of `nobody, metrics, read, write, admin` that gets in, and whether its own user's token does.
const ROUTES: [(&str, usize, bool); 50] = [
    ("GET /healthz", 0, true),
    ("GET /readyz", 0, true),
    ("GET /metrics", 1, false),
    ("GET /recommend/{user}", 2, true),
    ("POST /recommend", 2, true),
    ("GET /predict/{user}/{item}", 2, true),
    ("POST /predict", 2, true),
    ("GET /popular", 2, true),
    ("GET /items/{item}/similar", 2, true),
    ("GET /users/{user}/similar", 2, false),
    ("GET /items/{item}", 2, false),
    ("GET /users/{user}", 2, false),
    ("GET /users/{user}/ratings", 2, true),
    ("GET /users/{user}/interactions", 2, true),
    ("GET /users/{user}/trust", 2, true),
    ("GET /versions", 2, false),
    ("GET /versions/{version}", 2, false),
    ("POST /ratings", 3, true),
    ("POST /interactions", 3, true),
    ("POST /trust", 3, true),
    ("POST /items", 3, false),
    ("POST /users", 3, false),
    ("PUT /items/{item}", 3, false),
    ("PUT /users/{user}", 3, false),
    ("PATCH /items/{item}", 3, false),
    ("PATCH /users/{user}", 3, false),
    ("DELETE /ratings/{user}/{item}", 3, true),
    ("DELETE /interactions/{user}/{item}", 3, true),
    ("DELETE /trust/{truster}/{trustee}", 3, true),
    ("GET /items/{item}/together", 2, true),
    ("GET /users/{user}/followers", 2, true),
    ("GET /users/{user}/export", 2, true),
    ("POST /users/{user}/merge", 3, true),
    ("POST /impressions", 3, true),
    ("GET /outcomes", 2, false),
    ("GET /scenarios/{name}/outcomes", 2, false),
    ("GET /experiments", 2, false),
    ("GET /experiments/{name}", 2, false),
    ("GET /scenarios", 4, false),
    ("GET /scenarios/{name}", 4, false),
    ("PUT /scenarios/{name}", 4, false),
    ("DELETE /scenarios/{name}", 4, false),
    ("PUT /experiments/{name}", 4, false),
    ("POST /experiments/{name}/stop", 4, false),
    ("DELETE /experiments/{name}", 4, false),
    ("POST /train", 4, false),
    ("PUT /versions/{version}/pin", 4, false),
    ("DELETE /versions/{version}/pin", 4, false),
    ("DELETE /items/{item}", 3, false),
    ("DELETE /users/{user}", 3, false),
];

#[tokio::test(flavor = "multi_thread")]
async fn each_route_of_the_spec_lets_in_exactly_its_roles() {
    let (_database, app) = keyed(&[]).await;
    let spec = app.get("/openapi.json").await;
    let documented = spec["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    assert_eq!(documented.collect::<BTreeSet<_>>(), ROUTES.iter().map(|route| route.0.to_owned()).collect());
    let holders = [
        Client::clone(&app),
        app.with_key("metrics-key-of-the-tests"),
        app.with_key("read-key-of-the-tests"),
        app.with_key("write-key-of-the-tests"),
        app.with_key("next-admin-key-of-the-tests"),
    ];
    for (route, least, token) in ROUTES {
        let line = ["{user}", "{item}", "{truster}", "{version}", "{name}"]
            .iter()
            .fold(route.replace("{trustee}", "7"), |line, name| line.replace(name, "1"));
        let callers = [(as_user(&app, "1"), token, 403)].into_iter().chain(
            holders
                .iter()
                .zip(0..)
                .map(|(holder, rank)| (holder.clone(), rank >= least, if rank == 0 { 401 } else { 403 })),
        );
        for (caller, gets_in, refusal) in callers {
            let (status, answer) = caller.send(&line, Value::Null).await;
            assert!(
                if gets_in { ![401, 403].contains(&status) && status < 500 } else { status == refusal },
                "{line}: {status} {answer}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_cannot_act_as_another_user_by_path_or_by_body() {
    let (database, app) = keyed(&[]).await;
    let (me, before) = (as_user(&app, "1"), database.rows("").await);
    let paths = [
        "GET /recommend/2",
        "GET /predict/2/1",
        "GET /items/1/similar?user=2",
        "GET /users/2/ratings",
        "GET /users/2/interactions",
        "GET /users/2/trust",
        "GET /users/nobody/ratings",
        "DELETE /ratings/2/2",
        "DELETE /interactions/2/2",
        "DELETE /trust/2/8",
    ];
    let bodies = [
        ("POST /recommend", json!({"user": 2})),
        ("POST /predict", json!({"pairs": [{"user": 1, "item": 1}, {"user": 2, "item": 1}]})),
        ("POST /ratings", json!([{"user": 1, "item": 1, "rating": 1}, {"user": 2, "item": 1, "rating": 1}])),
        ("POST /interactions", json!({"user": 2, "item": 1, "kind": "view"})),
        ("POST /trust", json!({"truster": 2, "trustee": 1})),
    ];
    for (line, body) in paths.map(|line| (line, Value::Null)).into_iter().chain(bodies) {
        assert_eq!(
            me.send(line, body).await,
            (403, json!({"error": {"code": "forbidden", "message": "a token may act only as its own user"}})),
            "{line}"
        );
    }
    assert_eq!(database.rows("").await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_trusts_only_those_who_share_their_likes_and_cannot_tell_who_exists() {
    let database = Database::new().await;
    let app = database.serve(&KEYS).await;
    let (me, back_end) = (as_user(&app, "me"), app.with_key("write-key-of-the-tests"));
    let users = [("open", json!(true)), ("closed", json!(false)), ("silent", Value::Null), ("deleted", json!(true))];
    let users = users.map(|(user, shares)| json!({"user": user, "attributes": {"shares_likes": shares}}));
    back_end.post("/users", json!(users)).await;
    back_end.delete("/users/deleted").await;
    let (before, edge) = (database.rows("").await, |trustee| json!({"truster": "me", "trustee": trustee}));
    let message = "row 2: a token may trust only users whose shares_likes is true";
    for trustee in ["closed", "silent", "deleted", "nobody"] {
        let refusal = me.send("POST /trust", json!([edge("open"), edge(trustee)])).await;
        assert_eq!(refusal, (403, json!({"error": {"code": "forbidden", "message": message}})));
    }
    assert_eq!(database.rows("").await, before);
    me.post("/trust", edge("open")).await;
    back_end.post("/trust", edge("closed")).await;
    assert_eq!(database.rows("trust").await, ["trust me closed 1", "trust me open 1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_from_after_its_users_deletion_stores_new_ratings_and_is_told_of_old_ones() {
    let database = Database::new().await;
    let app = database.serve(&KEYS).await;
    let back_end = app.with_key("write-key-of-the-tests");
    back_end.post("/ratings", ratings("me", ["x", "y"], 2.0)).await;
    back_end.delete("/users/me").await;
    let next_second = Time::now().0 / 1000 + 1;
    let me = app.with_key(&sign(
        json!({"sub": "me", "iat": next_second, "exp": next_second + 600}),
        SECRET,
        Algorithm::HS256,
    ));
    let rows =
        json!([{"user": "me", "item": "x", "rating": 5}, {"user": "me", "item": "y", "rating": 2, "timestamp": 1000}]);
    assert_eq!(me.post("/ratings", rows).await, json!({"accepted": 2, "changed": 1, "ignored": 1}));
    assert_eq!(Vec::from_iter(database.rated_pairs().await), ["rating me x "]);
    assert_eq!(back_end.get("/users/me").await["ratings"], 1);
}

#[tokio::test]
async fn a_short_key_or_secret_stops_the_start_and_is_not_repeated() {
    let database = Database::new().await;
    for (name, value) in [
        ("token_secret", format!("hunter2,{SECRET}")),
        ("token_secret", "hunter2".repeat(4)),
        ("admin_key", "hunter2".into()),
        ("admin_key", String::new()),
        ("write_key", "hunter2".into()),
        ("read_key", "hunter2".into()),
        ("metrics_key", "hunter2".into()),
    ] {
        let settings = database.settings(&["server.listen=127.0.0.1:0", &format!("access.{name}={value}")]);
        let error = tastemaker::cli::Server::start(database.open().await, &settings).await.err().unwrap().to_string();
        assert!(error.contains(&format!("access.{name} needs at least")) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_rates_only_available_items_at_a_bounded_rate_and_sees_only_public_attributes() {
    let (_database, app) = keyed(&["access.public_attributes=genres", "access.token_rows_per_minute=8"]).await;
    let me = as_user(&app, "1");
    app.with_key("write-key-of-the-tests").ok("PATCH /items/2", json!({"attributes": {"available": false}})).await;
    for item in ["2", "unknown"] {
        assert_eq!(me.send("POST /ratings", ratings("1", [item], 5.0)).await.0, 403);
    }
    me.post("/ratings", ratings("1", 3..9, 5.0)).await;
    let flood = me.request("POST /ratings").json(&ratings("1", 10..18, 5.0)).send().await.unwrap();
    assert!(flood.status() == 429 && flood.headers().contains_key("retry-after"));
    as_user(&app, "2").post("/ratings", ratings("2", [3], 5.0)).await;

    let list = me.get("/recommend/1?attributes=true&explain=true&with=genres:Action").await.to_string();
    assert!(list.contains("Action") && !list.contains("year") && !list.contains("title"), "{list}");
    for query in ["with=year:1990..", "without=year:1990", "max_per=year:1", "attributes=year"] {
        assert_eq!(me.send(&format!("GET /popular?{query}"), Value::Null).await.0, 403, "{query}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn expired_misdated_unsigned_wrongly_signed_and_outlived_tokens_are_refused() {
    let (_database, app) = keyed(&[]).await;
    let now = Time::now().0 / 1000;
    let good = sign(json!({"sub": "1", "exp": now + 600, "iat": now - 5}), SECRET, Algorithm::HS256);
    let status = async |token: &str| app.with_key(token).send("GET /recommend/1", Value::Null).await.0;
    let bad = [
        sign(json!({"sub": "1", "exp": now - 2}), SECRET, Algorithm::HS256),
        sign(json!({"sub": "1", "exp": now * 1000}), SECRET, Algorithm::HS256),
        sign(json!({"sub": "1", "exp": now + 600, "iat": now * 1000}), SECRET, Algorithm::HS256),
        sign(json!({"sub": "1", "exp": now + 7200, "iat": now + 3600}), SECRET, Algorithm::HS256),
        sign(json!({"sub": "1"}), SECRET, Algorithm::HS256),
        sign(json!({"exp": now + 600}), SECRET, Algorithm::HS256),
        sign(json!({"sub": "1", "exp": now + 600}), "guess", Algorithm::HS256),
        sign(json!({"sub": "1", "exp": now + 600}), SECRET, Algorithm::HS512),
        // The header is {"alg":"none"}.
        format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap()),
        SECRET.into(),
        "admin-key-of-the-test".into(),
    ];
    for token in bad {
        assert_eq!(status(&token).await, 401, "{token}");
    }
    assert_eq!(status(&good).await, 200);
    app.with_key("write-key-of-the-tests").delete("/users/1").await;
    assert_eq!(
        (status(&good).await, as_user(&app, "1").send("POST /ratings", ratings("1", [1], 5.0)).await.0),
        (401, 401)
    );
    app.with_key("write-key-of-the-tests").ok("PUT /users/1", json!({"attributes": {}})).await;
    assert_eq!((status(&good).await, as_user(&app, "1").send("GET /recommend/1", Value::Null).await.0), (401, 401));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_listed_origins_get_cors_and_a_keyless_server_refuses_other_pages() {
    let database = Database::new().await;
    let app = database.serve(&["access.origins=https://shop.example"]).await;
    let ask = async |line: &str, name: &str, value: &str| {
        let response =
            app.request(line).header(name, value).header("access-control-request-method", "POST").send().await.unwrap();
        (response.status().as_u16(), response.headers().contains_key("access-control-allow-origin"))
    };
    assert_eq!(ask("OPTIONS /ratings", "origin", "https://shop.example").await, (200, true));
    assert_eq!(ask("GET /nowhere", "origin", "https://shop.example").await, (404, true));
    assert!(!ask("OPTIONS /ratings", "origin", "https://other.example").await.1);
    assert_eq!(ask("POST /train", "origin", "https://other.example").await, (403, false));
    assert_eq!(ask("GET /popular", "host", "other.example").await, (403, false));
    assert_eq!(ask("GET /popular", "origin", &app.url).await.0, 200);
}

#[test]
fn settings_never_print_a_key() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (setting, valid) in [("'hunter2'", true), ("['hunter2']", true), ("{ key = 'hunter2' }", false)] {
        std::fs::write(&file, format!("[access]\nadmin_key = {setting}")).unwrap();
        let loaded = tastemaker::cli::Settings::load::<&str>(Some(file.path()), [], &[]);
        assert!(loaded.is_ok() == valid && !format!("{loaded:?}").contains("hunter2"), "{setting}");
    }
}
