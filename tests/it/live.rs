//! Every write takes effect in the next read, and the state depends only on the model and the rows.

use serde_json::{Value, json};
use tastemaker::{
    dataset::UserIx,
    domain::{Change, Erasure, Id, Rating, Time},
    math::{Random, Seed},
};

use crate::app::{Client, ITEMS, USERS, genre, ids, ratings, trained};

/// The first `count` items of a genre, which are its most rated.
fn of_genre(genre: usize, count: usize) -> impl Iterator<Item = usize> {
    (genre + 1..).step_by(6).take(count)
}

async fn count_of(app: &Client, path: &str, wanted: usize) -> usize {
    app.list(path).await.iter().filter(|item| genre(item) == wanted).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn five_ratings_give_a_new_user_their_taste_and_five_low_ones_push_a_genre_down() {
    let (_database, app) = trained(&[]).await;
    for taste in 0..6 {
        app.post("/ratings", ratings(&format!("fan{taste}"), of_genre(taste, 5), 5.0)).await;
        app.post("/ratings", ratings(&format!("foe{taste}"), of_genre(taste, 5), 1.0)).await;
        assert!(count_of(&app, &format!("/recommend/fan{taste}"), taste).await >= 6, "genre {taste}");
        assert_eq!(count_of(&app, &format!("/recommend/foe{taste}?n=20"), taste).await, 0, "genre {taste}");
    }
    let disliked: Vec<_> = app.list("/recommend/1?n=100").await.into_iter().filter(|item| genre(item) == 1).collect();
    let (path, before) = (
        format!("/recommend/1?n=60&exclude={}", disliked[..5].join("&exclude=")),
        app.predict("1", &disliked[5]).await,
    );
    let listed = count_of(&app, &path, 1).await;
    app.post("/ratings", ratings("1", &disliked[..5], 1.0)).await;
    assert!(count_of(&app, &path, 1).await < listed && app.predict("1", &disliked[5]).await < before - 0.2);
    assert_eq!(app.get("/versions").await["versions"].as_array().unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_item_with_only_attributes_is_predicted_has_neighbours_and_is_recommended() {
    let (_database, app) = trained(&[]).await;
    let new = (ITEMS + 1).to_string();
    app.post("/items", json!({"item": new, "attributes": {"title": "New", "genres": ["Action"]}})).await;
    assert!(app.predict("1", &new).await > app.predict("4", &new).await + 0.7);
    assert_eq!(count_of(&app, &format!("/items/{new}/similar"), 0).await, 10);
    assert!(app.list("/recommend/1?n=30").await.contains(&new) && !app.list("/recommend/4?n=30").await.contains(&new));
    app.ok(&format!("PATCH /items/{new}"), json!({"attributes": {"genres": ["Horror"]}})).await;
    assert!(app.predict("4", &new).await > app.predict("1", &new).await + 0.7);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_user_with_only_edges_gets_their_circles_taste() {
    let (_database, app) = trained(&[]).await;
    app.post("/trust", of_genre(3, 4).map(|trustee| json!({"truster": "new", "trustee": trustee})).collect()).await;
    assert_eq!(app.get("/recommend/new").await["basis"], "trust");
    assert!(
        count_of(&app, "/recommend/new", 3).await >= 7
            && app.predict("new", "4").await > app.predict("stranger", "4").await + 0.2
    );
    for trustee in of_genre(3, 4) {
        app.delete(&format!("/trust/new/{trustee}")).await;
    }
    assert_eq!(app.get("/recommend/new").await["items"], app.get("/recommend/stranger").await["items"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trusted_users_purchase_counts_once_and_their_rating_overrules_it() {
    let (_database, app) = trained(&[]).await;
    app.post("/trust", json!({"truster": "new", "trustee": "friend"})).await;
    let lift = async || {
        let score = async |user: &str| {
            app.post("/recommend", json!({"user": user, "candidates": ["7"]})).await["items"][0]["score"]
                .as_f64()
                .unwrap()
        };
        score("new").await - score("stranger").await
    };
    app.post("/interactions", json!({"user": "friend", "item": "7", "kind": "purchase"})).await;
    let bought = lift().await;
    app.post("/ratings", ratings("friend", [7], 5.0)).await;
    assert!(bought > 0.01 && (lift().await / bought - 1.0).abs() < 0.2);
    app.post("/ratings", ratings("friend", [7], 1.0)).await;
    assert!(lift().await.abs() < 1e-4);
}

#[test]
fn someone_who_takes_an_erased_users_id_is_in_nobodys_circle() {
    let mut engine = crate::models::train(crate::app::sample().tables(), &[]);
    let user = engine.state.find_user(&Id::trusted("1")).unwrap();
    let twin = engine.state.user_id(UserIx(engine.ratings.similar_users.of(user)[0].to)).clone();
    engine.apply(&Change::UserErased(Erasure { position: 1, digest: twin.digest(), time: Time(0) }));
    let [by_twin, by_stranger] = [twin, Id::trusted("stranger")].map(|rater| {
        let item = Id::trusted("7");
        engine.apply(&Change::Rated(Rating { user: rater.clone(), item: item.clone(), value: 1.0, time: None }));
        let person = engine.state.person(Some(&Id::trusted("1")));
        let inputs =
            engine.ratings.predictor(&engine.state, &person, None, Time(0)).inputs(engine.state.find_item(&item));
        engine.apply(&Change::Unrated { user: rater, item });
        inputs.features
    });
    assert_eq!(by_twin, by_stranger);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rating_moves_every_model_and_deleting_it_undoes_that() {
    let (_database, app) = trained(&[]).await;
    let item = app.list("/recommend/1").await.remove(0);
    let predictions = async || {
        let mut all = Vec::new();
        for (user, model) in
            ["1", "2"].into_iter().flat_map(|user| ["blend", "gab", "tg", "mca-btd"].map(|model| (user, model)))
        {
            all.push(
                app.get(&format!("/predict/{user}/{item}?model={model}")).await["predicted_rating"].as_f64().unwrap(),
            );
        }
        all
    };
    let before = predictions().await;
    app.post("/ratings", ratings("1", [&item], 1.0)).await;
    assert!(predictions().await.iter().zip(&before).all(|(now, before)| now < before));
    app.delete(&format!("/ratings/1/{item}")).await;
    assert_eq!(predictions().await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_who_changes_their_ratings_is_no_longer_similar() {
    let (_database, app) = trained(&[]).await;
    let nearest = async || app.get("/users/1/similar?n=1").await["users"][0]["user"].take();
    let twin = nearest().await;
    let rows = app.get(&format!("/users/{}/ratings", twin.as_str().unwrap())).await;
    let inverted =
        |row: &Value| json!({"user": twin, "item": row["item"], "rating": 6.0 - row["rating"].as_f64().unwrap()});
    app.post("/ratings", rows["ratings"].as_array().unwrap().iter().map(inverted).collect()).await;
    assert_ne!(nearest().await, twin);
}

/// A write on a small set of ids, old and new, so that writes collide.
fn random_write(random: &mut Random) -> (String, Value) {
    let mut pick = |old: usize| [1, 2, 3, 7, old + 1, old + 2][random.below(6)];
    let (user, other, item) = (pick(USERS), pick(USERS), pick(ITEMS));
    let time = 1_730_000_000 + random.below(4) * random.below(40_000);
    let label = tastemaker::sample::GENRES[random.below(6)];
    match random.below(16) {
        0..5 => (
            "POST /ratings".into(),
            json!({"user": user, "item": item, "rating": 1 + random.below(5), "timestamp": time}),
        ),
        5 => ("POST /ratings".into(), json!({"user": user, "item": item, "rating": 1 + random.below(5)})),
        6 => (
            "POST /interactions".into(),
            json!({"user": user, "item": item, "kind": (["view", "purchase", "dismiss"][random.below(3)]), "timestamp": time}),
        ),
        7 | 8 => {
            ("POST /trust".into(), json!({"truster": user, "trustee": other, "weight": ([0.5, 1.0][random.below(2)])}))
        }
        9 => (
            "POST /items".into(),
            json!({"item": item, "attributes": {"genres": [label], "available": random.below(4) > 0}}),
        ),
        10 | 11 => (format!("PUT /users/{user}"), json!({"attributes": {"club": label}})),
        12 => (format!("DELETE /ratings/{user}/{item}"), Value::Null),
        13 => (
            format!(
                "DELETE /{}",
                [format!("trust/{user}/{other}"), format!("interactions/{user}/{item}")][random.below(2)]
            ),
            Value::Null,
        ),
        14 => (format!("DELETE /items/{item}"), Value::Null),
        _ => (format!("DELETE /users/{user}"), Value::Null),
    }
}

/// Every figure that the touched ids give, by name.
async fn answers(app: &Client) -> std::collections::BTreeMap<String, f64> {
    let mut all = std::collections::BTreeMap::new();
    for user in [1, 2, 3, 7, 8, USERS + 1, USERS + 2] {
        for path in
            [format!("/recommend/{user}?n=1000"), format!("/recommend/{user}?n=1000&model=mca-btd&include_seen=true")]
        {
            for entry in app.get(&path).await["items"].as_array().unwrap() {
                all.extend(
                    ["score", "predicted_rating"]
                        .map(|field| (format!("{path} {} {field}", entry["item"]), entry[field].as_f64().unwrap())),
                );
            }
        }
    }
    let rows = app.metrics().await["rows"].take();
    all.extend(rows.as_object().unwrap().iter().map(|(table, count)| (table.clone(), count.as_f64().unwrap())));
    all
}

#[tokio::test(flavor = "multi_thread")]
async fn after_random_writes_swaps_rollbacks_and_restarts_the_state_equals_a_fresh_processs() {
    let ((database, mut app), mut random) = (trained(&[]).await, Seed::new(4).random());
    for round in 0..12 {
        let client = Client::clone(&app);
        let writes: Vec<_> = (0..40).map(|_| random_write(&mut random)).collect();
        let writing = async {
            for (line, body) in writes {
                let (status, answer) = client.send(&line, body).await;
                assert!(status < 300 || status == 404 || answer["error"]["code"] == "self_trust", "{line}: {answer}");
            }
        };
        let switching = async {
            match (round % 4, client.get("/versions").await) {
                (0, _) => assert_eq!(client.train().await["state"], "ready"),
                (1, versions) => {
                    _ = client
                        .ok(
                            &format!(
                                "PUT /versions/{}/pin",
                                1 + random.below(versions["active"].as_u64().unwrap() as usize)
                            ),
                            Value::Null,
                        )
                        .await
                }
                (3, versions) => client.delete(&format!("/versions/{}/pin", versions["pinned"])).await,
                _ => {}
            }
        };
        tokio::join!(writing, switching);
        let fresh = database.serve(&[]).await;
        let (lived, loaded) = (answers(&app).await, answers(&fresh).await);
        assert!(lived.keys().eq(loaded.keys()), "round {round}: the lists hold other items");
        let gap = lived
            .iter()
            .map(|(name, value)| ((value - loaded[name]).abs(), name))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap();
        assert!(gap.0 < 1e-3, "round {round}: {gap:?}");
        if round % 3 == 1 { std::mem::replace(&mut app, fresh) } else { fresh }.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bought_or_dismissed_item_leaves_at_once_and_a_viewed_one_stays_and_lifts_its_neighbours() {
    let (_database, app) = trained(&[]).await;
    let top = app.list("/recommend/1").await;
    app.post(
        "/interactions",
        json!([{"user": 1, "item": top[0], "kind": "purchase"}, {"user": 1, "item": top[1], "kind": "dismiss"}]),
    )
    .await;
    let all = app.list("/recommend/1?n=1000").await;
    assert!(!all.contains(&top[0]) && !all.contains(&top[1]));

    let viewed = all.iter().find(|item| genre(item) == 3).unwrap();
    let neighbours = app.list(&format!("/items/{viewed}/similar?n=5&user=1")).await;
    let places = async || -> usize {
        let list = app.list("/recommend/1?n=1000").await;
        neighbours.iter().map(|item| list.iter().position(|listed| listed == item).unwrap()).sum()
    };
    let (before, predicted) = (places().await, app.predict("1", viewed).await);
    app.post("/interactions", json!({"user": 1, "item": viewed, "kind": "view"})).await;
    assert!(places().await < before && app.list("/recommend/1?n=1000").await.contains(viewed));
    assert_eq!((app.predict("1", viewed).await, &app.metrics().await["live"]), (predicted, &json!({})));

    app.delete(&format!("/interactions/1/{}", top[0])).await;
    assert!(ids(&app.get("/recommend/1").await).contains(&top[0]));
    assert_eq!(app.get("/users/1/interactions").await["interactions"].as_array().unwrap().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_with_only_interactions_gives_personal_lists() {
    let database = crate::database::Database::new().await;
    let app = database.serve(&[]).await;
    let purchases = crate::app::sample()
        .ratings()
        .into_iter()
        .map(|row| json!({"user": row.user, "item": row.item, "kind": "purchase", "timestamp": row.time}));
    app.post("/interactions", purchases.collect()).await;
    app.until_serving(1).await;
    let mut in_taste = 0;
    for user in 1..=30 {
        in_taste += count_of(&app, &format!("/recommend/{user}?n=5"), (user - 1) % 6).await;
    }
    assert!(in_taste > 60, "{in_taste} of 150, where chance gives 25");
    assert_eq!(app.get("/recommend/1").await["basis"], "interactions");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_without_ratings_predicts_none_and_its_first_ones_give_their_mean() {
    let database = crate::database::Database::new().await;
    let app = database.serve(&[]).await;
    let purchases = (1..=30).map(|user| json!({"user": user, "item": user % 5, "kind": "purchase"}));
    app.post("/interactions", purchases.collect()).await;
    app.until_serving(1).await;
    let (prediction, list) = (app.get("/predict/1/2").await, app.get("/recommend/1").await);
    for missing in
        [prediction.get("predicted_rating"), prediction.get("interval"), list["items"][0].get("predicted_rating")]
    {
        assert_eq!(missing, Some(&Value::Null));
    }
    assert_eq!(app.send("GET /recommend/1?rank_by=rating", Value::Null).await.1["error"]["code"], "no_ratings");
    let page = app.get("/dashboard/explore?user=1").await;
    assert!(page.as_str().is_some_and(|page| page.contains("List for user 1") && !page.contains("predicted</small>")));
    let folder = database.folder.path().join("mailing");
    database.run(&format!("export {} --recommendations 1", folder.display())).unwrap();
    let mailing = std::fs::read_to_string(folder.join("recommendations.csv")).unwrap();
    assert_eq!(mailing.lines().filter(|line| line.ends_with(",,interactions")).count(), 30, "{mailing}");

    app.post("/ratings", ratings("2", [0, 1], 4.5)).await;
    assert!((app.predict("1", "2").await - 4.5).abs() < 1e-3);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_users_events_make_no_trend_in_a_store_without_dates_but_many_users_do() {
    let database = crate::database::Database::new().await;
    let rows = crate::app::sample().ratings();
    let undated: String = rows.iter().map(|row| format!("{},{},{}\n", row.user, row.item, row.value)).collect();
    database.pipe(&undated, &["import", "--ratings", "-"]).unwrap();
    let app = database.serve(&[]).await;
    app.until_serving(1).await;
    let rare = app.list("/popular?n=1000").await.pop().unwrap();
    let shown_to = async || {
        let mut count = usize::from(app.list("/popular").await.contains(&rare));
        for user in 2..=60 {
            count += usize::from(app.list(&format!("/recommend/{user}")).await.contains(&rare));
        }
        count
    };
    let (before, event) =
        (shown_to().await, |user: usize, kind: &str| json!({"user": user, "item": rare, "kind": kind}));
    app.post("/interactions", json!([event(1, "view"), event(1, "purchase")])).await;
    assert!(shown_to().await <= before + 1 && !app.list("/popular").await.contains(&rare));
    app.post("/interactions", (100..200).map(|user| event(user, "purchase")).collect()).await;
    assert_eq!(app.list("/popular").await[0], rare);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_popular_goes_by_the_weights_of_the_kinds() {
    let database = crate::database::Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    let events = |item: &'static str, kind: &'static str, users| {
        (0..users).map(move |user| json!({"user": user, "item": item, "kind": kind}))
    };
    let all =
        events("viewed", "view", 8).chain(events("bought", "purchase", 4)).chain(events("dismissed", "dismiss", 20));
    app.post("/interactions", all.collect()).await;
    assert_eq!(app.list("/popular").await, ["bought", "viewed", "dismissed"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn ranking_by_rating_gives_the_highest_predictions_of_the_whole_catalogue_in_order() {
    let (_database, app) = trained(&[]).await;
    for model in ["blend", "mca-btd"] {
        let predictions = async |query: &str| -> Vec<f64> {
            let list = app.get(&format!("/recommend/3?model={model}&{query}")).await;
            list["items"].as_array().unwrap().iter().map(|item| item["predicted_rating"].as_f64().unwrap()).collect()
        };
        let mut all = predictions("n=1000").await;
        assert!(!all.is_sorted_by(|a, b| a >= b));
        all.sort_by(|a, b| b.total_cmp(a));
        assert_eq!(predictions("n=15&rank_by=rating").await, all[..15]);
    }
}
