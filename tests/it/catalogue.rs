//! A catalogue too large to be all head, whose lists pass most items over.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tastemaker::{sample::Sample, store::ImportOptions};

use crate::{
    app::{Client, ids, ratings},
    database::Database,
};

const ITEMS: usize = 17_000;
const SETTINGS: [&str; 2] = ["training.ranker.head=200", "limits.list_length=20000"];

fn scores(list: &Value) -> Vec<f64> {
    list["items"].as_array().unwrap().iter().map(|item| item["score"].as_f64().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_is_the_start_of_the_order_of_every_item_and_follows_changes_as_a_fresh_replica_does() {
    let database = Database::new().await;
    let store = database.open().await;
    let mut import = store.import().await.unwrap();
    import.add(&Sample::new(400, ITEMS, 1).edits()).await.unwrap();
    import.commit(&ImportOptions::default()).await.unwrap();
    let app = database.serve(&SETTINGS).await;
    app.until_serving(1).await;
    let (drama, at) = (app.list("/popular?with=genres:Drama&n=20000").await, "at=2030-01-01");
    assert!(drama.len() > 2000, "the term should be wide enough to be kept");

    // An unknown item catches on, another leaves a kept term, and a user has a long history.
    app.post(
        "/items",
        json!([{"item": "new", "attributes": {"genres": ["Drama"]}}, {"item": drama[0], "attributes": {"genres": []}}]),
    )
    .await;
    for user in 1..40 {
        app.post("/ratings", ratings(&user.to_string(), ["new", "16999"], 5.0)).await;
    }
    app.post("/ratings", ratings("heavy", (1..ITEMS).step_by(40), 5.0)).await;
    let filtered = BTreeSet::from_iter(app.list("/popular?with=genres:Drama&n=20000").await);
    assert!(filtered.len() == drama.len() && filtered.contains("new") && !filtered.contains(&drama[0]));

    let fresh = database.serve(&SETTINGS).await;
    let list = async |app: &Client, path: &str, n: usize| app.get(&format!("{path}&n={n}")).await;
    let queries = [
        "",
        "with=genres:Drama",
        "with=year:1975",
        "boost=year:1975*50&boost=genres:Drama*0.1",
        "rank_by=popularity",
        "rank_by=rating",
    ];
    let personal = ["50", "heavy", "stranger"]
        .into_iter()
        .flat_map(|user| queries.map(|query| format!("/recommend/{user}?{at}&{query}")));
    for path in personal
        .chain(["/items/7/similar?method=blend", "/popular?window=7d", "/popular?rising=true"].map(String::from))
    {
        // Asked for all of them, a list can pass none over.
        let (start, whole) = (list(&app, &path, 160).await, ids(&list(&app, &path, 20_000).await));
        assert_eq!(ids(&start), whole[..whole.len().min(160)], "{path}");
        assert!(!whole.is_empty() && BTreeSet::from_iter(&whole).len() == whole.len(), "{path}");
        let other = scores(&list(&fresh, &path, 160).await);
        assert!(scores(&start).iter().zip(other).all(|(one, other)| (one - other).abs() <= 1e-3 * one), "{path}");
    }
    assert!(app.list("/recommend/stranger?rank_by=rating").await.contains(&"new".into()));
    assert_eq!(app.list("/recommend/stranger?n=20000").await.len(), ITEMS + 1);
    let (plain, explored) = (app.list("/recommend/50?n=100").await, app.list("/recommend/50?explore=0.5").await);
    assert!(explored.iter().filter(|item| !plain.contains(item)).count() >= 4, "{explored:?}");

    // With this many more, the order by rating goes through its tiers: for a long list, or as a cap rules items out.
    let more = (0..50_000).map(|item| json!({"item": format!("more-{item}"), "attributes": {}}));
    app.post("/items", more.collect()).await;
    for query in ["", "max_per=year:2"] {
        let path = format!("/recommend/50?rank_by=rating&{query}");
        let (start, long) = (ids(&list(&app, &path, 1100).await), list(&app, &path, 20_000).await);
        assert!(start == ids(&long)[..1100] && BTreeSet::from_iter(ids(&long)).len() == 20_000, "{query}");
        assert!(scores(&long).iter().rev().is_sorted(), "{query}");
    }
}
