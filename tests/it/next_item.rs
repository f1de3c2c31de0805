//! What users want next: order, repeats, visitors, reasons and tiny stores.

use serde_json::{Value, json};
use tastemaker::{
    cli::Settings,
    dataset::Tables,
    domain::{Id, Interaction, Scale, Time},
    engine::Engine,
    math::{Random, Seed},
    models::{Model, Progress, saved},
    training::{
        Run,
        scoring::{Pace, Step, replay_steps},
    },
};

use crate::{
    app::{App, QUICK, ids, trained},
    database::Database,
};

const ITEMS: usize = 200;
const START: i64 = 1_700_000_000;

/// Users come ten minutes apart and take eight steps, an hour apart. `next` gives an item from those before it.
fn events(users: usize, kind: &str, next: impl Fn(&[usize], &mut Random) -> usize) -> Vec<Interaction> {
    let (mut random, mut events) = (Seed::new(1).random(), Vec::new());
    for user in 0..users {
        let mut items = vec![random.below(ITEMS)];
        (1..8).for_each(|_| items.push(next(&items, &mut random)));
        events.extend(items.iter().zip(0..).map(|(item, step)| {
            let time = Time(1000 * (START + 600 * user as i64 + 3600 * step));
            Interaction::new(Id::trusted(&format!("u{user}")), Id::trusted(&item.to_string()), kind.into(), Some(time))
        }));
    }
    events
}

/// Mostly the item with the next number.
fn onward(items: &[usize], random: &mut Random) -> usize {
    if random.below(5) > 0 { (items[items.len() - 1] + 1) % ITEMS } else { random.below(ITEMS) }
}

/// Often the first item again.
fn staple(items: &[usize], random: &mut Random) -> usize {
    if random.below(2) > 0 { items[0] } else { random.below(ITEMS) }
}

fn tables(events: &[Interaction]) -> Tables {
    let mut tables = Tables::new(Scale::STARS);
    events.iter().for_each(|event| tables.add_interaction(event));
    tables
}

async fn shop(rows: impl IntoIterator<Item = String>) -> (Database, App) {
    let database = Database::new().await;
    database.save("interactions.csv", format!("user,item,kind,timestamp\n{}", rows.into_iter().collect::<String>()));
    database.run("import .").unwrap();
    let app = database.serve(&[]).await;
    app.until_serving(1).await;
    (database, app)
}

fn line(event: Interaction) -> String {
    format!("{},{},{},{}\n", event.user, event.item, event.kind, event.time.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_click_changes_the_very_next_list_and_order_matters_for_a_visitor_too() {
    let (database, app) = shop(events(1500, "view", onward).into_iter().map(line)).await;
    for (item, expected) in [("50", "51"), ("120", "121")] {
        app.post("/interactions", json!({"user": "new", "item": item, "kind": "view"})).await;
        assert_eq!(app.list("/recommend/new").await[0], expected);
    }
    for (items, expected) in [(["50", "120"], "121"), (["120", "50"], "51")] {
        let list = app.post("/recommend", json!({"interactions": items.map(|item| json!({"item": item}))})).await;
        assert_eq!((ids(&list)[0].as_str(), &list["basis"]), (expected, &json!("interactions")));
    }
    assert_eq!(app.metrics().await["rows"]["interactions"], 1500 * 8 + 2);
    let (status, answer) = app.send("POST /recommend", json!({"interactions": [{"item": "1", "kind": "wink"}]})).await;
    assert_eq!((status, &answer["error"]["code"]), (400, &json!("unknown_kind")));

    let next = app.get("/versions/1").await["validation"]["next_items"].take();
    let ndcg = |scores: &Value, list: &str| scores[list]["ndcg@10"].as_f64().unwrap();
    assert!(ndcg(&next, "ranker") > 0.65 && ndcg(&next, "bestsellers") < 0.1, "{next}");
    let printed = database.run("evaluate --json --set training.effort=fast").unwrap();
    let scores =
        serde_json::Deserializer::from_str(&printed).into_iter::<Value>().next().unwrap().unwrap()["next_items"].take();
    assert!(ndcg(&scores, "ranker") > 0.7 && ndcg(&scores, "sequential rules") > 0.5, "{scores}");
    assert!(ndcg(&scores, "bestsellers").max(ndcg(&scores, "own most frequent")) < 0.1, "{scores}");
}

#[tokio::test(flavor = "multi_thread")]
async fn at_is_the_time_that_a_list_is_for() {
    let (_database, app) = shop(events(1500, "purchase", onward).into_iter().map(line)).await;
    let at = async |time: i64| app.contents(&format!("/recommend/u9?at={time}")).await;
    let (soon, much_later) = (at(START + 40_000).await, at(START + 50_000_000).await);
    assert!(
        soon != much_later
            && soon["items"] == app.post("/recommend", json!({"user": "u9", "at": START + 40_000})).await["items"]
    );
    assert_eq!(app.contents("/recommend/u9").await, much_later);
    assert_eq!(app.send("GET /recommend/u9?at=soon", Value::Null).await.0, 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn bought_items_come_back_only_where_users_buy_again_or_the_request_says_so() {
    for (next, comes_back) in [(staple as fn(&[usize], &mut Random) -> usize, true), (onward, false)] {
        let (_database, app) = shop(events(1500, "purchase", next).into_iter().map(line)).await;
        let rows = [("7", "purchase"), ("90", "view"), ("30", "purchase"), ("30", "dismiss")];
        let row = |((item, kind), step): ((&str, &str), i64)| json!({"user": "new", "item": item, "kind": kind, "timestamp": START + step});
        app.post("/interactions", rows.into_iter().zip(0..).map(row).collect()).await;
        let own = async |query: &str| {
            let list = app.list(&format!("/recommend/new?n=1000&{query}")).await;
            ["7", "90", "30"].map(|item| list.contains(&item.into()))
        };
        assert_eq!(own("repeats=auto").await, [comes_back, true, false]);
        assert_eq!(own("repeats=never").await, [false; 3]);
        assert_eq!(app.list("/recommend/new?repeats=only").await, ["7"]);
        assert_eq!(app.list("/recommend/new?n=2").await.contains(&"7".into()), comes_back);
        assert_eq!(app.send("GET /recommend/new?repeats=never&include_seen=true", Value::Null).await.0, 400);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_item_that_is_named_as_a_reason_lowers_the_score_when_it_is_removed() {
    let ((_database, app), mut checked) = (trained(&[]).await, 0);
    for user in 1..=20 {
        let listed = app.get(&format!("/recommend/{user}?explain=true")).await["items"][user % 10].take();
        let Some(reason) = listed["explanation"]["because_of"].as_array().unwrap().last() else { continue };
        app.delete(&format!("/ratings/{user}/{}", reason["item"].as_str().unwrap())).await;
        let after = app.post("/recommend", json!({"user": user, "candidates": [listed["item"]]})).await;
        let lost = 1.0 - after["items"][0]["score"].as_f64().unwrap() / listed["score"].as_f64().unwrap();
        assert!(lost > 0.0 && (lost - reason["contribution"].as_f64().unwrap()).abs() < 0.01, "{lost}: {listed}");
        checked += 1;
    }
    assert!(checked >= 18, "{checked}");
}

#[tokio::test(flavor = "multi_thread")]
async fn tiny_stores_train_and_give_every_item_that_is_left() {
    type Shape = fn(usize) -> (usize, usize, Option<i64>);
    let shapes: [(&str, usize, Shape); 5] = [
        ("ten events", 10, |row| (row % 3, row % 7, Some(row as i64))),
        ("one user", 3000, |row| (0, row % 50, Some(row as i64))),
        ("one item", 3000, |row| (row % 40, 0, Some(row as i64))),
        ("no dates", 3000, |row| (row / 5, row * row % 97, None)),
        ("one moment", 3000, |row| (row / 5, row * row % 97, Some(0))),
    ];
    for (name, rows, shape) in shapes {
        let line = |(user, item, step): (usize, usize, Option<i64>)| {
            format!("u{user},{item},view,{}\n", step.map(|step| (START + step).to_string()).unwrap_or_default())
        };
        let (_database, app) = shop((0..rows).map(shape).map(line)).await;
        let items = app.metrics().await["rows"]["items"].as_u64().unwrap() as usize;
        for path in ["/recommend/u0?n=100&explain=true", "/recommend/nobody?n=100", "/popular?n=100"] {
            let list = app.get(path).await;
            let scores: Vec<_> = list["items"].as_array().unwrap().iter().map(|item| item["score"].as_f64()).collect();
            assert!(scores.len() == items && scores.is_sorted_by(|a, b| a >= b && b.is_some()), "{name}: {list}");
        }
        assert_eq!(app.train().await["state"], "ready", "{name}");
    }
}

/// Any feature that saw its own event would lift lists of pure noise above chance.
#[test]
fn no_feature_sees_the_event_that_it_predicts() {
    let mut tables = tables(&events(3000, "view", |_, random| random.below(ITEMS)));
    let settings = Settings::with(&QUICK).unwrap();
    let trained = Run::first(&settings.training, &Progress::default()).train(&mut tables).unwrap();
    let lists = trained.report.validation.unwrap().lists;
    assert!(trained.model.ranker.networks.next.is_some() && trained.model.ranker.networks.lasting.is_some());
    for scores in [lists.next_items.unwrap().ranker, lists.ranking.unwrap()] {
        assert!(scores.recall < 10.0 / ITEMS as f64 + 0.06, "{lists:?}");
    }
}

#[test]
fn a_replay_shows_each_step_with_all_of_its_users_past_and_none_of_their_future() {
    let mut engine = Engine::new(Model::untrained(Scale::STARS), &Tables::new(Scale::STARS));
    let steps = Step::all_of(tables(&events(100, "view", onward)).changes(), &engine.state);
    let seen = replay_steps(&mut engine, &steps, Pace { window: 128, most: usize::MAX }, |engine, step| {
        let earlier = steps.iter().filter(|other| other.user == step.user && other.time < step.time).count();
        Some(engine.state.person(Some(&step.user)).rows.size() == earlier)
    });
    assert_eq!(seen, [true; 100 * 7]);
}

#[test]
fn a_seed_gives_the_same_ranker_on_any_number_of_threads_and_from_rows_in_any_order() {
    let (mut events, settings) = (events(1000, "purchase", onward), Settings::with(&QUICK).unwrap());
    let [one, three] = [1, 3].map(|threads| {
        events.reverse();
        let train = || Run::first(&settings.training, &Progress::default()).train(&mut tables(&events)).unwrap();
        saved::encode(&rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(train).model)
    });
    assert!(one == three);
}
