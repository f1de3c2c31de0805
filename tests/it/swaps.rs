//! The live rows outlive models: swaps, rollbacks and reloads.

use serde_json::{Value, json};
use tastemaker::{
    domain::{Change, Edge, Entity, Erasure, Id, Interaction, Rating, Time},
    engine::{Engine, Part},
    math::{Random, Seed},
    predict::Ratings,
    recommend::{Lists, Request},
    sample::Sample,
    state::Binder,
};

use crate::app::{eventually, ratings, trained};

#[tokio::test(flavor = "multi_thread")]
async fn a_swap_and_a_rollback_read_only_the_model() {
    let (database, app) = trained(&[]).await;
    app.train().await;
    let before = app.contents("/recommend/1").await;
    database.execute("ALTER TABLE tastemaker_ratings RENAME TO tastemaker_hidden").await;
    app.ok("PUT /versions/1/pin", Value::Null).await;
    assert_eq!(app.get("/predict/1/1").await["model_version"], 1);
    app.delete("/versions/1/pin").await;
    assert_eq!(app.contents("/recommend/1").await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_are_answered_and_read_back_while_a_reload_cannot_finish_and_it_needs_no_log_to_catch_up() {
    let (database, app) = trained(&[]).await;
    database.execute("ALTER TABLE tastemaker_trust RENAME COLUMN weight TO hidden").await;
    database.open().await.set_scale(Some("0..10".parse().unwrap())).await.unwrap();
    for item in 1..=20 {
        app.post("/ratings", ratings("new", [item], 5.0)).await;
        assert_eq!(app.get("/users/new").await["ratings"], item);
        database.execute("DELETE FROM tastemaker_log WHERE position < (SELECT position FROM tastemaker_state)").await;
    }
    database.execute("ALTER TABLE tastemaker_trust RENAME COLUMN hidden TO weight").await;
    let takes_a_nine = async || (app.send("POST /ratings", ratings("new", [21], 9.0)).await.0 == 200).then_some(());
    eventually("the reload ends", takes_a_nine).await;
    assert_eq!(app.get("/users/new").await["ratings"], json!(21));
}

/// On few ids, old and new, so that indexes are freed and used again.
fn random_change(random: &mut Random, position: i64) -> Change {
    let mut id = |step: usize| Id::trusted(&(1 + step * random.below(8)).to_string());
    let (user, other, item) = (id(150), id(150), id(150));
    let time = Some(Time(1_750_000_000_000 + 1000 * random.below(5000) as i64));
    match random.below(12) {
        0..5 => Change::Rated(Rating { user, item, value: 1.0 + random.below(5) as f64, time }),
        5 | 6 => Change::Interacted(Interaction::new(user, item, ["view", "purchase"][random.below(2)].into(), time)),
        7 if user != other => Change::Trusted(Edge { truster: user, trustee: other, weight: 1.0 }),
        8 => Change::Unrated { user, item },
        9 => Change::ItemDeleted(item),
        10 => Change::UserErased(Erasure { digest: user.digest(), time: Time(0), position }),
        _ => Change::Named { entity: Entity::Item, id: item },
    }
}

#[test]
fn a_model_that_is_bound_in_slices_while_rows_change_misses_none_and_counts_none_twice() {
    let mut engine = crate::models::train(Sample::new(900, 900, 1).tables(), &["training.members=gab,mca-btd"]);
    let (model, mut random, mut slices) = (engine.model(), Seed::new(1).random(), 0);
    let answers = |engine: &Engine| {
        let user = |number: usize| Id::trusted(&(1 + 150 * number).to_string());
        (0..8).map(|number| engine.list(&Request::top(50, &user(number), Time(0))).unwrap()).collect::<Vec<_>>()
    };
    let parts: [Box<dyn Part>; 2] =
        [Box::new(Ratings::new(model.ratings, &engine.state)), Box::new(Lists::new(model.ranker, &engine.state))];
    for part in parts {
        let mut binder = Binder::new(part);
        while binder.advance(&engine.state) {
            slices += 1;
            for _ in 0..60 {
                let updates = engine.apply(&random_change(&mut random, slices));
                updates.iter().for_each(|update| binder.follow(&engine.state, update));
            }
        }
        let followed = answers(&engine);
        binder.finish(&engine.state).install(&mut engine);
        assert_eq!(answers(&engine), followed);
    }
    assert!(slices >= 8, "{slices}");
}
