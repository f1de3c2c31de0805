//! Lists, writes, deletion, errors and limits, as a front end and an operator meet them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    app::{ITEMS, encoded, genre, ids, ratings, trained},
    database::Database,
};

fn error(code: &str, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_finds_twelve_items_among_the_worst_of_ten_thousand() {
    let (_database, app) = trained(&[]).await;
    app.post(
        "/items",
        (ITEMS + 1..=10_000)
            .map(|item| json!({"item": item, "attributes": {"rare": item > 9988, "genres": ["Action"]}}))
            .collect(),
    )
    .await;
    for user in ["2", "3", "4"] {
        app.post("/ratings", ratings(user, 9989..=10_000, 1.0)).await;
    }
    for route in ["/recommend/1", "/recommend/stranger", "/popular", "/items/1/similar"] {
        let (ten, twenty) = (
            app.list(&format!("{route}?with=rare:true")).await,
            app.list(&format!("{route}?with=rare:true&n=20")).await,
        );
        assert!(twenty.len() == 12 && ten == twenty[..10], "{route}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn filters_combine_as_documented() {
    let (_database, app) = trained(&[]).await;
    app.post("/items", json!({"item": "bare"})).await;
    let year = |item: usize| 1970 + (item - 1) * 37 % 55;
    let check = async |query: &str, wanted: &dyn Fn(usize) -> bool, bare: bool| {
        let found: BTreeSet<_> = app.list(&format!("/popular?n=1000&{query}")).await.into_iter().collect();
        let expected =
            (1..=ITEMS).filter(|&item| wanted(item)).map(|item| item.to_string()).chain(bare.then(|| "bare".into()));
        assert_eq!(found, expected.collect(), "{query}");
    };
    check(
        "with=genres:Action&with=genres:Comedy&with=year:1990..1999",
        &|item| (item - 1) % 6 < 2 && (1990..=1999).contains(&year(item)),
        false,
    )
    .await;
    check("with=year:..1975&exclude=1", &|item| year(item) <= 1975 && item != 1, false).await;
    check("with=year:2007", &|item| year(item) == 2007, false).await;
    check("without=year:1980..&without=genres:Action", &|item| year(item) < 1980 && (item - 1) % 6 > 0, true).await;
    check("with=genres:Western", &|_| false, false).await;
    let list = app
        .post("/recommend", json!({"candidates": [4, "1", "unknown"], "seed_items": [7, 13], "attributes": ["year"]}))
        .await;
    let ranked =
        list["items"].as_array().unwrap().iter().map(|entry| format!("{} {}", entry["item"], entry["attributes"]));
    assert_eq!(ranked.collect::<BTreeSet<_>>(), [r#""1" {"year":1970}"#.into(), r#""4" {"year":1971}"#.into()].into());
}

#[tokio::test(flavor = "multi_thread")]
async fn paging_gives_each_eligible_item_once_and_a_cap_holds_across_pages() {
    let (_database, app) = trained(&[]).await;
    app.post("/items", (0..40).map(|item| json!({"item": format!("tied{item}")})).collect()).await;
    let unseen = ITEMS + 40 - app.get("/users/1").await["ratings"].as_u64().unwrap() as usize;
    for (route, count) in [
        ("/recommend/1?", unseen),
        ("/recommend/1?rank_by=rating&", unseen),
        ("/popular?", ITEMS + 40),
        ("/items/1/similar?method=cooccurrence&", ITEMS + 39),
        ("/recommend/1?max_per=genres:2&", 12 + 40),
    ] {
        let mut paged = Vec::new();
        for offset in (0..count + 7).step_by(7) {
            paged.extend(app.list(&format!("{route}n=7&offset={offset}")).await);
        }
        assert_eq!((paged.len(), paged.iter().collect::<BTreeSet<_>>().len()), (count, count), "{route}");
        assert_eq!(paged, app.list(&format!("{route}n=1000")).await, "{route}");
    }
    assert_eq!(
        app.list("/popular?n=6&max_per=genres:1").await.iter().map(|item| genre(item)).collect::<BTreeSet<_>>().len(),
        6
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hidden_or_deleted_item_leaves_every_list_at_once() {
    let (_database, app) = trained(&[]).await;
    app.ok("PATCH /items/7", json!({"attributes": {"available": "no"}})).await;
    app.delete("/items/13").await;
    let routes = [
        "/recommend/1?include_seen=true&",
        "/recommend/stranger?",
        "/recommend/2?rank_by=rating&include_seen=true&",
        "/popular?",
        "/items/1/similar?",
        "/items/1/similar?method=cooccurrence&",
    ];
    for route in routes {
        let list = app.list(&format!("{route}n=1000")).await;
        assert!(list.len() >= ITEMS - 3 && !list.contains(&"7".into()) && !list.contains(&"13".into()), "{route}");
    }
    assert_eq!(ids(&app.post("/recommend", json!({"candidates": [7, 13, 19]})).await), ["19"]);
    app.ok("PATCH /items/7", json!({"attributes": {"available": null}})).await;
    assert!(app.list("/popular?n=1000").await.contains(&"7".into()));
    assert_eq!(
        app.send("GET /items/13/similar", Value::Null).await,
        (404, error("not_found", "there is no item \"13\""))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_papers_item_similarity_is_its_equation_2() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    for (user, items) in [("a", "xy"), ("b", "xyz"), ("c", "x"), ("d", "z")] {
        app.post("/ratings", ratings(user, items.chars(), 3.0)).await;
    }
    let list = app.get("/items/x/similar?method=cooccurrence").await;
    assert_eq!(ids(&list), ["y", "z"]);
    for (entry, shared) in list["items"].as_array().unwrap().iter().zip([2.0, 1.0]) {
        assert!((entry["score"].as_f64().unwrap() - shared / 6_f64.sqrt()).abs() < 1e-6);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn neighbours_and_visitors_share_a_taste_and_a_visit_stores_nothing() {
    let (_database, app) = trained(&[]).await;
    let (before, mostly) = (app.metrics().await["rows"].take(), |found: Vec<String>, taste| {
        found.iter().filter(|id| genre(id) == taste).count() >= 6
    });
    assert!(mostly(app.list("/items/3/similar").await, 2));
    assert!(mostly(
        app.get("/users/3/similar").await["users"]
            .as_array()
            .unwrap()
            .iter()
            .map(|user| user["user"].as_str().unwrap().into())
            .collect(),
        2
    ));
    let visits = [
        json!({"seed_items": [5, 11, 17]}),
        json!({"ratings": [{"item": 5, "rating": 5}, {"item": 11, "rating": 5}, {"item": 17, "rating": 5}]}),
        json!({"user_attributes": {"club": "Romance"}}),
    ];
    for (visit, basis) in visits.into_iter().zip(["interactions", "ratings", "attributes"]) {
        let list = app.post("/recommend", visit).await;
        assert!(list["basis"] == basis && mostly(ids(&list), 4), "{list}");
    }
    assert_eq!(app.metrics().await["rows"], before);
}

#[tokio::test(flavor = "multi_thread")]
async fn reasons_are_the_users_own_ratings_and_never_fewer_than_three_trusted_people() {
    let (_database, app) = trained(&[]).await;
    app.post("/ratings", ratings("me", [1, 7], 5.0)).await;
    let reasons = async || {
        app.post("/recommend", json!({"user": "me", "candidates": [13], "explain": true})).await["items"][0]["explanation"].take()
    };
    let given = reasons().await;
    let because = given["because_of"].as_array().unwrap();
    assert!(
        !because.is_empty()
            && because.iter().all(|own| ["1", "7"].contains(&own["item"].as_str().unwrap()) && own["rating"] == 5.0),
        "{given}"
    );
    assert!(given["shared_attributes"].as_array().unwrap().contains(&json!({"name": "genres", "value": "Action"})));
    for (friend, expected) in [("friend-a", Value::Null), ("friend-b", Value::Null), ("friend-c", json!(3))] {
        app.post("/ratings", ratings(friend, [13], 5.0)).await;
        app.post("/trust", json!({"truster": "me", "trustee": friend})).await;
        let given = reasons().await;
        assert!(given["trusted_likes"] == expected && !given.to_string().contains("friend"), "{given}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_predicted_rating_is_the_same_in_predict_and_recommend() {
    let (_database, app) = trained(&[]).await;
    app.post("/ratings", ratings("2", [5, 6], 5.0)).await;
    for (user, model) in [("1", "blend"), ("2", "blend"), ("2", "mca-btd"), ("stranger", "tg")] {
        let list = app.get(&format!("/recommend/{user}?n=100&model={model}")).await;
        let pairs: Value = ids(&list).iter().map(|item| json!({"user": user, "item": item})).collect();
        let predictions = app.post("/predict", json!({"pairs": pairs, "model": model})).await;
        let column = |rows: &Value| {
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| (row["item"].clone(), row["predicted_rating"].clone()))
                .collect::<Vec<_>>()
        };
        assert_eq!(column(&list["items"]), column(&predictions["predictions"]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn awkward_ids_work_in_every_route_and_parameter() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    app.post("/ratings", ratings("7", ["7"], 2.0)).await;
    for id in ["a/b", "a b", "a,b", "50%", "日本", "similar", "007", "a+b&c=d#e?", "\"'\\"] {
        let path = encoded(id);
        app.post("/ratings", ratings(id, [id], 4.0)).await;
        app.post("/interactions", json!({"user": id, "item": id, "kind": "view"})).await;
        app.post("/trust", json!([{"truster": id, "trustee": 7}, {"truster": 7, "trustee": id}])).await;
        for (kind, method) in [("item", "PUT"), ("user", "PUT"), ("item", "PATCH"), ("user", "PATCH")] {
            let record = json!({kind: id, "attributes": {"label": id}, "ratings": 1});
            assert_eq!(
                app.ok(&format!("{method} /{kind}s/{path}"), json!({"attributes": {"label": id}})).await,
                record
            );
            assert_eq!(app.get(&format!("/{kind}s/{path}")).await, record);
        }
        let prediction = app.get(&format!("/predict/{path}/{path}")).await;
        assert_eq!((&prediction["user"], &prediction["item"]), (&json!(id), &json!(id)));
        for route in [
            format!("/recommend/{path}?"),
            format!("/items/{path}/similar?"),
            format!("/popular?exclude={path}&"),
            format!("/popular?without=label:{path}&"),
        ] {
            assert_eq!(app.list(&route).await, ["7"], "{route}");
        }
        assert_eq!(
            (
                app.list(&format!("/popular?with=label:{path}")).await,
                app.list(&format!("/items/7/similar?user={path}")).await
            ),
            (vec![id.to_owned()], vec![])
        );
        assert_eq!(app.get(&format!("/users/{path}/similar")).await["users"][0]["user"], "7");
        assert_eq!(app.get(&format!("/users/{path}/ratings")).await["ratings"][0]["item"], id);
        assert_eq!(app.get("/users/7/trust").await["trust"], json!([{"trustee": id, "weight": 1.0}]));
        for route in ["/ratings/ID/ID", "/interactions/ID/ID", "/trust/7/ID", "/trust/ID/7", "/items/ID", "/users/ID"] {
            app.delete(&route.replace("ID", &path)).await;
        }
    }
    assert_eq!(
        app.metrics().await["rows"],
        json!({"users": 1, "items": 1, "ratings": 1, "interactions": 0, "edges": 0})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_is_whole_repeatable_and_never_replaces_a_newer_rating() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    let row = |item: &str, rating: f64, day: &str| json!({"user": "a", "item": item, "rating": rating, "timestamp": format!("2021-03-{day}")});
    let batch = json!([row("x", 2.0, "14"), row("x", 4.0, "15"), row("y", 3.0, "14")]);
    assert_eq!(app.post("/ratings", batch.clone()).await, json!({"accepted": 3, "changed": 3, "ignored": 0}));
    assert_eq!(app.post("/ratings", batch).await["changed"], 0);
    assert_eq!(
        app.post("/ratings", json!([row("x", 1.0, "01"), {"user": "a", "item": "y", "rating": 3}])).await["changed"],
        0
    );
    for changed in [1, 0] {
        let twice = json!([{"user": "c", "item": "x", "rating": 3}, {"user": "c", "item": "x", "rating": 5}]);
        assert_eq!(app.post("/ratings", twice).await["changed"], changed);
    }
    let bad = json!([row("z", 1.0, "20"), row("x", 1.0, "20"), row("w", 7.0, "20")]);
    assert_eq!(
        app.send("POST /ratings", bad).await,
        (400, error("rating_out_of_scale", "row 3: rating 7 is outside the scale 1..5"))
    );
    let first = app.get("/users/a/ratings?n=1").await;
    assert_eq!(first["ratings"], json!([{"item": "x", "rating": 4.0, "timestamp": "2021-03-15T00:00:00Z"}]));
    let second = app.get(&format!("/users/a/ratings?n=1&cursor={}", first["next_cursor"].as_str().unwrap())).await;
    assert_eq!(
        second,
        json!({"user": "a", "ratings": [{"item": "y", "rating": 3.0, "timestamp": "2021-03-14T00:00:00Z"}], "next_cursor": null})
    );
    for (kind, body) in [
        ("text/csv", "user;item;rating\nb;x;4,5\n"),
        ("application/x-ndjson", "{\"user\":\"b\",\"item\":\"y\",\"rating\":1}\n"),
    ] {
        assert_eq!(
            app.request("POST /ratings").header("content-type", kind).body(body).send().await.unwrap().status(),
            200
        );
    }
    assert_eq!(app.get("/users/b").await["ratings"], 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_requests_failure_does_not_fail_those_committed_with_it() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    app.post("/items", json!({"item": "full", "attributes": {"tags": (0..2000).collect::<Vec<_>>()}})).await;
    let requests = (0..40).map(|n| {
        app.send(
            "POST /items",
            json!({"item": if n % 4 == 0 { "full".into() } else { n.to_string() }, "attributes": {"extra": 1}}),
        )
    });
    let statuses: Vec<_> = futures_util::future::join_all(requests).await.into_iter().map(|answer| answer.0).collect();
    assert_eq!(statuses, [400, 200, 200, 200].repeat(10));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_user_is_gone_from_answers_tables_and_log_and_nothing_brings_them_back() {
    let (database, app) = trained(&[]).await;
    let dated = json!({"user": "erase-me", "item": "new", "rating": 5, "timestamp": "2024-06-01"});
    let writes = [
        ("/ratings", ratings("erase-me", [1, 7, 13, 19], 5.0)),
        ("/ratings", dated),
        ("/trust", json!({"truster": "1", "trustee": "erase-me"})),
        ("/users", json!({"user": "erase-me"})),
    ];
    for (path, body) in &writes {
        app.post(path, body.clone()).await;
    }
    app.train().await;
    app.delete("/users/erase-me").await;
    app.train().await;
    app.ok("PUT /versions/2/pin", Value::Null).await;
    for (path, body) in writes {
        assert_eq!(app.post(path, body).await["changed"], 0);
    }
    assert_eq!(app.send("GET /users/erase-me", Value::Null).await.0, 404);
    assert!(
        !(app.get("/users/1/similar?n=1000").await.to_string() + &app.get("/users/1/trust").await.to_string())
            .contains("erase-me")
    );
    let stored =
        [database.rows("").await, database.texts("SELECT coalesce(changes, '') FROM tastemaker_log").await].concat();
    assert!(stored.len() > 1000 && !stored.concat().contains("erase-me"));
    // Someone new who takes the id inherits nothing, even from a model that knew it.
    app.ok("PUT /users/erase-me", json!({"attributes": {}})).await;
    for user in ["erase-me", "stranger"] {
        app.post("/ratings", ratings(user, ["new"], 3.0)).await;
    }
    assert_eq!(app.predict("erase-me", "25").await, app.predict("stranger", "25").await);

    app.delete("/versions/2/pin").await;
    let settings = database.settings(&["database.keep_models_for=0s"]);
    tastemaker::store::Store::open(&settings.database, &settings.limits).await.unwrap().prune_versions().await.unwrap();
    assert_eq!(database.texts("SELECT DISTINCT CAST(version AS TEXT) FROM tastemaker_models").await, ["3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_refusal_has_the_one_shape_and_names_its_cause() {
    let database = Database::new().await;
    let app = database
        .serve(&["limits.body_bytes=2000", "limits.batch_rows=2", "limits.candidates=2", "limits.filters=1"])
        .await;
    let long = format!("GET /recommend/{}", "x".repeat(257));
    let cases = [
        ("GET /nowhere", Value::Null, 404, "not_found", "/docs"),
        ("PUT /ratings", Value::Null, 405, "method_not_allowed", "method"),
        ("GET /recommend/a?count=3", Value::Null, 400, "invalid_parameter", "count"),
        ("GET /versions?all=1", Value::Null, 400, "invalid_parameter", "all"),
        ("GET /recommend/a?n=ten", Value::Null, 400, "invalid_parameter", "n: "),
        ("GET /recommend/a?n=1001", Value::Null, 400, "limit_exceeded", "limits.list_length"),
        ("GET /recommend/a?model=best", Value::Null, 400, "invalid_parameter", "mca-btd"),
        ("GET /recommend/a?with=action", Value::Null, 400, "invalid_filter", "name:value"),
        ("GET /popular?with=a:b&without=c:d", Value::Null, 400, "limit_exceeded", "limits.filters"),
        ("GET /recommend/a%00", Value::Null, 400, "invalid_id", "control character"),
        ("GET /recommend/%FF", Value::Null, 400, "invalid_id", "UTF-8"),
        (&long, Value::Null, 400, "invalid_id", "limits.id_bytes"),
        ("GET /predict/a/x?at=soon", Value::Null, 400, "invalid_time", "soon"),
        ("POST /recommend", json!({"usr": "a"}), 400, "invalid_body", "usr"),
        ("POST /recommend", json!({"candidates": [1, 2, 3]}), 400, "limit_exceeded", "limits.candidates"),
        ("POST /ratings", ratings("a", [1, 2, 3], 3.0), 400, "limit_exceeded", "limits.batch_rows"),
        ("POST /ratings", ratings("a", 0..100, 3.0), 413, "body_too_large", "limits.body_bytes"),
        (
            "POST /ratings",
            json!({"user": "a", "item": "x", "rating": 3, "timestamp": "2999-01-01"}),
            400,
            "time_in_future",
            "2999",
        ),
        ("POST /trust", json!({"truster": "a", "trustee": "a"}), 400, "self_trust", "themselves"),
        ("POST /interactions", json!({"user": "a", "item": "x", "kind": "click"}), 400, "unknown_kind", "purchase"),
        ("PUT /items/x", json!({"attributes": {"available": "maybe"}}), 400, "invalid_attribute", "true or false"),
        ("PATCH /items/x", json!({"attributes": {}}), 404, "not_found", "item"),
    ];
    for (line, body, status, code, cause) in cases {
        let (found, answer) = app.send(line, body).await;
        assert!(
            found == status
                && answer["error"]["code"] == code
                && answer["error"]["message"].as_str().unwrap().contains(cause),
            "{line}: {found} {answer}"
        );
    }
    assert_eq!(app.request("POST /ratings").header("content-type", "text/plain").send().await.unwrap().status(), 415);
    assert_eq!(
        app.request("POST /trust").header("content-type", "text/csv").body("[1, 2]").send().await.unwrap().status(),
        400
    );
    assert!(database.rows("").await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_carry_a_request_id_and_large_ones_are_compressed() {
    let (_database, app) = trained(&[]).await;
    let header = async |path: &str, id: &str, name: &str| {
        let response = app
            .request(&format!("GET {path}"))
            .header("accept-encoding", "gzip")
            .header("x-request-id", id)
            .send()
            .await
            .unwrap();
        response.headers().get(name).map(|value| value.to_str().unwrap().to_owned())
    };
    assert_eq!(header("/nowhere", "trace-1", "x-request-id").await.unwrap(), "trace-1");
    assert!(header("/popular", "\"quoted\" text", "x-request-id").await.unwrap().parse::<u64>().is_ok());
    assert_eq!(
        (header("/popular", "a", "content-encoding").await, header("/popular?n=150", "a", "content-encoding").await),
        (None, Some("gzip".into()))
    );
}
