//! A crowd of new accounts cannot push an item into other users' lists, and real users can.

use serde_json::{Value, json};

use crate::app::{Client, USERS, ratings, trained};

async fn lists_with(app: &Client, item: &str) -> usize {
    let mut count = 0;
    for path in (1..=USERS).map(|user| format!("/recommend/{user}")).chain(["/popular".into()]) {
        count += usize::from(app.list(&path).await.contains(&item.into()));
    }
    count
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_new_accounts_do_not_put_a_rare_item_into_lists_before_or_after_a_training() {
    let (_database, app) = trained(&[]).await;
    let mut liked = app.list("/popular").await;
    liked.push("rare".into());
    for account in 0..50 {
        app.post("/ratings", ratings(&format!("shill{account}"), &liked, 5.0)).await;
    }
    assert!(lists_with(&app, "rare").await < 5);
    app.until_serving(app.train().await["version"].as_i64().unwrap()).await;
    assert!(lists_with(&app, "rare").await < 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_established_users_make_a_trend() {
    let (_database, app) = trained(&[]).await;
    let rows: Value = (1..=50).map(|user| json!({"user": user, "item": "rare", "rating": 5})).collect();
    app.post("/ratings", rows).await;
    assert_eq!(app.list("/popular").await[0], "rare");
    let lists = lists_with(&app, "rare").await;
    assert!(lists > 20, "{lists}");
}
