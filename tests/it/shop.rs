//! The rows of a shop: bought together, baskets, bestsellers, and new items by their words.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tastemaker::{domain::Time, math::Seed};

use crate::{
    app::{App, eventually, ids},
    commands::assert_says,
    database::Database,
};

const DAY: i64 = 86_400;
const START: i64 = 1_700_000_000;

pub fn purchase(user: impl ToString, item: impl ToString, time: i64) -> Value {
    json!({"user": user.to_string(), "item": item.to_string(), "kind": "purchase", "timestamp": time})
}

/// Item `torch-N` is bought with `cell-N`, and nearly every basket has a bag. The same users buy `tent` on other days.
async fn shop() -> (Database, App) {
    let (database, mut rows) = (Database::new().await, Vec::new());
    for order in 0..300 {
        let (user, time, pair) = (order % 100, START + order * 3600, order % 100 % 10);
        let items =
            [format!("torch-{pair}"), format!("cell-{pair}")].into_iter().chain((order % 7 > 0).then(|| "bag".into()));
        rows.extend(items.map(|item| purchase(user, item, time)));
        rows.extend((pair == 3).then(|| purchase(user, "tent", time + DAY)));
    }
    let app = database.serve(&[]).await;
    let titles = [
        ("torch-3", "Brass storm lantern"),
        ("cell-3", "Lamp oil refill"),
        ("tent", "Canvas ridge tent"),
        ("bag", "Paper bag"),
    ];
    app.post("/items", titles.map(|(item, title)| json!({"item": item, "attributes": {"title": title}})).into()).await;
    app.post("/interactions", rows.into()).await;
    app.until_serving(1).await;
    (database, app)
}

#[tokio::test(flavor = "multi_thread")]
async fn what_shares_a_basket_leads_and_neither_a_bestseller_nor_another_days_purchase_does() {
    let (_database, app) = shop().await;
    let together = app.get("/items/torch-3/together?explain=true&n=100").await;
    assert_eq!(
        (&ids(&together)[..2], &together["basis"]),
        (&["cell-3".to_owned(), "bag".into()][..], &json!("interactions"))
    );
    assert_eq!(together["items"][0]["explanation"]["because_of"][0]["item"], "torch-3");
    assert_eq!(BTreeSet::from_iter(ids(&together)).len(), 21, "every other item follows, once");
    let scores =
        Vec::from_iter(together["items"].as_array().unwrap().iter().map(|item| item["score"].as_f64().unwrap()));
    assert!(scores.is_sorted_by(|a, b| a >= b), "{scores:?}");
    assert_eq!(app.list("/items/torch-3/together?offset=1&n=5").await, ids(&together)[1..6]);
    assert_eq!(app.list("/items/torch-3/together?exclude=cell-3").await[0], "bag");

    let cart = app
        .post("/recommend", json!({"basket": ["torch-3", "torch-4", "bag", "unknown"], "explain": true, "n": 30}))
        .await;
    assert_eq!(BTreeSet::from_iter(&ids(&cart)[..2]), BTreeSet::from_iter(&["cell-3".to_owned(), "cell-4".into()]));
    assert_eq!(ids(&cart).len(), 19);
    let first = &cart["items"][0];
    assert_eq!(first["explanation"]["because_of"][0]["item"], first["item"].as_str().unwrap().replace("cell", "torch"));

    let shared_users = app.get("/items/torch-3/similar?method=cooccurrence&n=2").await;
    assert_eq!(
        (ids(&shared_users), &shared_users["items"][1]["score"]),
        (vec!["cell-3".into(), "tent".into()], &json!(1.0))
    );
    assert_eq!(app.refusal("GET /items/nothing/together", Value::Null).await.0, "404 not_found");

    // No training has seen these.
    let now = Time::now().0;
    app.post("/interactions", json!([purchase("a", "stove", now), purchase("a", "gas", now)])).await;
    assert_eq!(app.list("/items/stove/together").await[0], "gas");
}

#[tokio::test(flavor = "multi_thread")]
async fn bestsellers_are_the_distinct_users_of_a_window_through_any_writes_and_deletions() {
    let database = Database::new().await;
    let (app, mut random) = (database.serve(&[]).await, Seed::new(3).random());
    let (at, mut events) = (START + 20 * DAY, Vec::<(usize, usize, &str, i64)>::new());
    for round in 0..12 {
        let fresh: Vec<_> = (0..60)
            .map(|_| {
                (
                    100 * round + random.below(20),
                    random.below(8),
                    ["purchase", "view"][random.below(2)],
                    START + random.below(25) as i64 * DAY,
                )
            })
            .collect();
        let row = |&(user, item, kind, time): &_| json!({"user": user, "item": item, "kind": kind, "timestamp": time});
        app.post("/interactions", fresh.iter().map(row).collect()).await;
        let (gone, (user, item, ..)) = (fresh[0].0, fresh[1]);
        app.delete(&format!("/interactions/{user}/{item}")).await;
        app.delete(&format!("/users/{gone}")).await;
        events.extend(fresh.into_iter().filter(|event| event.0 != gone && (event.0, event.1) != (user, item)));

        let mut users = BTreeMap::<String, BTreeSet<usize>>::new();
        for event in events.iter().filter(|event| event.2 == "purchase" && (at - 7 * DAY + 1..=at).contains(&event.3)) {
            users.entry(event.1.to_string()).or_default().insert(event.0);
        }
        let list = app.get(&format!("/popular?window=7d&kind=purchase&at={at}&explain=true")).await;
        let counted = list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["explanation"]["users"].as_u64().unwrap() as usize);
        assert!(counted.clone().is_sorted_by(|a, b| a >= b));
        assert_eq!(
            BTreeMap::from_iter(ids(&list).into_iter().zip(counted)),
            users.into_iter().map(|(item, users)| (item, users.len())).collect()
        );
    }
    let quiet = app.get("/popular?window=7d").await;
    assert!(ids(&quiet).is_empty() && quiet["notice"].as_str().unwrap().contains("window"), "{quiet}");
    for (query, refusal) in [
        ("window=soon", "400 invalid_parameter"),
        ("window=-1d", "400 invalid_parameter"),
        ("kind=wish", "400 unknown_kind"),
    ] {
        assert_eq!(app.refusal(&format!("GET /popular?{query}"), Value::Null).await.0, refusal);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_rising_is_neither_the_steady_hit_nor_one_users_spree() {
    let database = Database::new().await;
    let (app, now) = (database.serve(&[]).await, Time::now().0 / 1000);
    let buyers = |item, users: std::ops::Range<i64>, days_ago: i64| {
        users.map(move |user| purchase(user, item, now - days_ago * DAY))
    };
    let rows = buyers("hit", 0..50, 10).chain(buyers("hit", 0..55, 2)).chain(buyers("fad", 0..1, 10)).chain(buyers(
        "fad",
        0..12,
        1,
    ));
    app.post("/interactions", rows.chain((0..40).map(|second| purchase("fan", "spree", now - second))).collect()).await;
    assert_eq!(app.list("/popular?rising=true").await, ["fad", "hit"]);
    assert_eq!(app.list("/popular?window=1w").await, ["hit", "fad", "spree"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_item_finds_its_place_by_its_words_at_once_and_keeps_it_after_a_training() {
    let (_database, app) = shop().await;
    app.put("/items/new", json!({"attributes": {"description": "Copper storm LANTERN"}})).await;
    app.post("/interactions", json!({"user": "browser", "item": "torch-3", "kind": "view"})).await;
    for _ in 0..2 {
        let similar = app.get("/items/new/similar").await;
        assert_eq!((ids(&similar)[0].as_str(), &similar["basis"]), ("torch-3", &json!("attributes")));
        assert!(app.list("/items/new/together?n=3").await.contains(&"cell-3".into()));
        assert!(app.list("/items/torch-3/together?n=3").await.contains(&"new".into()));
        let list = app.get("/recommend/browser?explain=true&n=5").await;
        let listed = list["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|listed| listed["item"] == "new")
            .expect("it should be listed");
        assert_eq!(listed["explanation"]["because_of"][0]["item"], "torch-3");
        app.train().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_catalogue_alone_gives_lists_by_words_in_any_script_and_by_embeddings() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    let titles = ["红色咖啡杯", "蓝色咖啡杯", "木头桌子", "Crème brûlée dish", "CREME BRULEE torch", "Garden spade"];
    app.post(
        "/items",
        (0..).zip(titles).map(|(item, title)| json!({"item": item, "attributes": {"title": title}})).collect(),
    )
    .await;
    assert_eq!(
        [app.list("/items/0/similar").await.remove(0), app.list("/items/3/similar").await.remove(0)],
        ["1", "4"]
    );
    let seeded = app.post("/recommend", json!({"seed_items": ["4"]})).await;
    assert_eq!((ids(&seeded)[0].as_str(), &seeded["basis"]), ("3", &json!("attributes")));

    let embedded = |item: &str, numbers: Value| json!({"item": item, "attributes": {"embedding": numbers}});
    app.post(
        "/items",
        json!([embedded("a", json!([1, 0.1, 0])), embedded("b", json!([0, 1, 1])), embedded("z", json!([9, 2, 0]))]),
    )
    .await;
    assert_eq!(app.list("/items/a/similar").await[0], "z");
    let before = database.rows("").await;
    let (refusal, message) =
        app.refusal("POST /items", json!([embedded("c", json!([1, 2, 3])), embedded("d", json!([1, 2]))])).await;
    assert_eq!((refusal.as_str(), database.rows("").await), ("400 invalid_embedding", before));
    assert_says(&message, &["\"d\" has 2 numbers", "has 3"]);
    database.save("items.csv", "item,embedding\ne,\"[0.5, 1.5]\"\n");
    assert_says(&database.run("import --items items.csv").unwrap_err(), &["all must have as many"]);

    // Another model's embeddings may replace them all at once.
    let long = |axis: usize| Value::from_iter((0..3072).map(|place| f64::from(place % 3 == axis)));
    app.post("/items", json!([embedded("a", long(0)), embedded("b", long(0)), embedded("z", long(1))])).await;
    eventually("the new ones count", async || (app.list("/items/a/similar").await[0] == "b").then_some(())).await;
}
