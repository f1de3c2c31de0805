//! What every model must do, and what sets them apart.

use std::sync::Arc;

use tastemaker::{
    cli::Settings,
    dataset::ItemIx,
    dataset::Tables,
    domain::{Attributes, Change, Entity, Id, Rating, Scale, Time},
    engine::Engine,
    evaluate::{Cut, Experiment},
    math::Seed,
    models::{ModelName, Progress, Stopped, saved},
    recommend::{RankBy, Request},
    training::Run,
};

use crate::{
    app::{ITEMS, QUICK, USERS, sample},
    database::Database,
};

fn settings(overrides: &[&str]) -> Settings {
    Settings::with(&[&QUICK, overrides].concat()).unwrap()
}

pub fn train(mut tables: Tables, overrides: &[&str]) -> Engine {
    let settings = settings(overrides);
    let trained = Run::first(&settings.training, &Progress::default()).train(&mut tables).unwrap();
    Engine::new(trained.model, &tables)
}

fn id(number: usize) -> Id {
    Id::trusted(&number.to_string())
}

pub fn top_ten(engine: &Engine, user: &Id) -> Vec<ItemIx> {
    engine.list(&Request::top(10, user, Time::now())).unwrap().items.iter().map(|listed| listed.item).collect()
}

fn predict(engine: &Engine, name: ModelName, user: &Id, item: &Id) -> f64 {
    let Engine { state, ratings, .. } = engine;
    let (person, member) = (state.person(Some(user)), ratings.model.member(name).unwrap());
    ratings.predictor(state, &person, None, Time::now()).predict(state.find_item(item), member).unwrap().rating
}

fn predictions(engine: &Engine, name: ModelName) -> Vec<f64> {
    (1..=40).map(|number| predict(engine, name, &id(number), &id(number * 4))).collect()
}

/// Each way to set the models up, with the RMSE that it must reach as a share of mean-and-biases'.
const VARIANTS: [(&[&str], f64); 7] = [
    (&[], 0.85),
    (&["training.solver=paper", "training.paper.epsilon=0.0005"], 0.9),
    (&["training.tensor.fill_from=slices", "training.tensor.fill=0.3"], 0.98),
    (&["training.tensor.fill=0"], 0.9),
    (&["training.tensor.fill=0", "training.tensor.time_bins=1", "training.tensor.time_rank=1"], 0.9),
    (&["training.tensor.blocks=1", "training.tensor.rank=8"], 0.9),
    (
        &[
            "training.tensor.blocks=15",
            "training.tensor.rank=1",
            "training.tensor.time_rank=1",
            "training.tensor.trust_rank=1",
        ],
        0.9,
    ),
];

#[test]
fn every_model_beats_the_baseline_and_its_intervals_hold() {
    let mut tables = sample().tables();
    tables.sort();
    for (overrides, share) in VARIANTS {
        let settings = settings(overrides);
        let experiment = Experiment { settings: &settings.training, models: &ModelName::ALL, replay: None, svd: false };
        let outcome =
            experiment.run([Ok::<_, Stopped>(Cut::Random(0.15).split(&tables, 0, Seed::new(1)).unwrap())]).unwrap();
        for name in ModelName::ALL {
            let ratio = outcome.models[name.as_str()].accuracy.rmse / outcome.baselines["biases"].accuracy.rmse;
            assert!(ratio < share, "{name} with {overrides:?}: {ratio}");
        }
        assert!((0.74..0.87).contains(&outcome.models["blend"].interval_coverage.unwrap()), "{overrides:?}");
        assert!(outcome.ranking.unwrap().ndcg > 1.5 * outcome.popularity.unwrap().ndcg, "{overrides:?}");
    }
}

#[test]
fn every_model_answers_for_unknown_ids_learns_live_and_survives_saving() {
    for (overrides, _) in VARIANTS {
        let mut engine = train(sample().tables(), overrides);
        let reloaded =
            Engine::new(saved::decode(&saved::encode(&engine.model())[..], Scale::STARS).unwrap(), &sample().tables());
        let (stranger, unknown) = (id(USERS + 1), id(ITEMS + 1));
        for name in ModelName::ALL {
            assert_eq!(predictions(&reloaded, name), predictions(&engine, name), "{name} with {overrides:?}");
            for (user, item) in [(&stranger, &id(1)), (&id(1), &unknown), (&stranger, &unknown)] {
                assert!(
                    (2.0..4.6).contains(&predict(&engine, name, user, item)),
                    "{name} with {overrides:?}: {user}, {item}"
                );
            }
        }
        let before = ModelName::ALL.map(|name| predict(&engine, name, &stranger, &id(31)));
        (0..5).for_each(|n| {
            _ = engine.apply(&Change::Rated(Rating {
                user: stranger.clone(),
                item: id(1 + 6 * n),
                value: 1.0,
                time: None,
            }))
        });
        for (name, before) in ModelName::ALL.into_iter().zip(before) {
            assert!(predict(&engine, name, &stranger, &id(31)) < before - 0.5, "{name} with {overrides:?}");
        }
    }
}

#[test]
fn a_user_whose_rows_are_unchanged_keeps_the_trained_vector() {
    let engine = train(sample().tables(), &["training.sampler.time=false"]);
    let gab = engine.ratings.model.lead();
    for number in 1..=20 {
        let (user, item) = (engine.state.find_user(&id(number)).unwrap(), engine.state.find_item(&id(number)).unwrap());
        let trained = gab.product(&gab.user(user.0), &gab.item(item.0)).clamp(1.0, 5.0);
        assert!((predict(&engine, ModelName::Gab, &id(number), &id(number)) - f64::from(trained)).abs() < 1e-3);
    }
}

#[test]
fn the_items_that_promise_most_hold_nearly_every_users_best_rated() {
    let engine = train(sample().tables(), &[]);
    let promising = Vec::from_iter(engine.ratings.most_promising());
    let is_early = |user: &usize| {
        let request = Request::top(1, &id(*user), Time::now());
        let best = engine.list(&Request { rank_by: RankBy::Rating, ..request }).unwrap().items[0].item;
        promising[..promising.len() / 3].contains(&best)
    };
    let found = (1..=100).filter(is_early).count();
    assert!(found >= 85, "{found} of 100");
}

#[test]
fn the_model_depends_on_the_seed_and_not_on_threads_or_the_order_of_rows() {
    let on = |threads: usize, tables: Tables, overrides: &[&str]| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| saved::encode(&train(tables, overrides).model()))
    };
    let mut reversed = Tables::new(Scale::STARS);
    sample().ratings().iter().rev().for_each(|rating| _ = reversed.add_rating(rating));
    sample().edges().iter().rev().for_each(|edge| reversed.add_edge(edge));
    sample().attributes().for_each(|(entity, id, attributes)| *reversed.attributes_mut(entity, &id) = attributes);
    let alone = on(1, sample().tables(), &[]);
    assert!(alone == on(5, reversed, &[]));
    assert!(alone != on(1, sample().tables(), &["training.seed=2"]));
}

#[test]
fn attribute_weights_change_gab_and_leave_tg_which_differs_from_it() {
    let [flat, sharp] = ["0.1", "8"].map(|theta| {
        train(
            sample().tables(),
            &[&format!("training.sampler.theta={theta}"), "training.sampler.c=1", "training.sampler.time=false"],
        )
    });
    let gap = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f64>() / 40.0;
    assert!(gap(predictions(&flat, ModelName::Gab), predictions(&sharp, ModelName::Gab)) > 0.01);
    assert!(gap(predictions(&flat, ModelName::Tg), predictions(&sharp, ModelName::Tg)) < 1e-3);
    assert!(gap(predictions(&sharp, ModelName::Gab), predictions(&sharp, ModelName::Tg)) > 0.01);
}

#[test]
fn the_scale_does_not_change_the_lists() {
    let lists = |scale: Scale| {
        let mut tables = sample().tables();
        let ratings: Vec<_> =
            std::mem::take(&mut tables.ratings).iter().map(|row| (tables.rating(row), row.stars)).collect();
        tables.scale = scale;
        ratings
            .into_iter()
            .for_each(|(rating, stars)| _ = tables.add_rating(&Rating { value: scale.to_rating(stars), ..rating }));
        let engine = train(tables, &[]);
        (1..=20).map(|user| top_ten(&engine, &id(user))).collect::<Vec<_>>()
    };
    let stars = lists(Scale::STARS);
    assert!(stars == lists("0..1".parse().unwrap()) && stars == lists("0..100".parse().unwrap()));
}

#[test]
fn an_item_with_one_five_star_rating_leads_nobodys_list() {
    let (mut tables, lone) = (sample().tables(), Id::trusted("lone"));
    tables.add_rating(&Rating { user: id(1), item: lone.clone(), value: 5.0, time: None });
    let engine = train(tables, &[]);
    assert!((1..=USERS + 1).all(|user| *engine.state.item_id(top_ten(&engine, &id(user))[0]) != lone));
}

#[test]
fn attributes_place_items_that_have_no_ratings() {
    let held_out = |rating: &Rating| rating.item.as_str().parse::<usize>().unwrap() % 5 == 0;
    let error = |with_attributes: bool| {
        let mut tables = sample().tables();
        let all = tables.clone();
        tables.ratings.retain(|row| !held_out(&all.rating(row)));
        if !with_attributes {
            Arc::make_mut(&mut tables.items).attributes.fill(Attributes::default());
        }
        let engine = train(tables, &[]);
        sample()
            .ratings()
            .iter()
            .filter(|rating| held_out(rating))
            .map(|rating| (predict(&engine, ModelName::Blend, &rating.user, &rating.item) - rating.value).powi(2))
            .sum::<f64>()
    };
    assert!(error(true) < 0.8 * error(false));
}

#[test]
fn a_new_user_is_placed_by_their_attributes() {
    let mut engine = train(sample().tables(), &[]);
    let newcomer = id(USERS + 1);
    engine.apply(&Change::Described {
        entity: Entity::User,
        id: newcomer.clone(),
        attributes: Attributes::trusted(r#"{"club":"Action"}"#),
    });
    let lift = |item| {
        predict(&engine, ModelName::Blend, &newcomer, &id(item))
            - predict(&engine, ModelName::Blend, &id(USERS + 2), &id(item))
    };
    assert!(lift(1) > 0.2 && lift(4) < -0.2, "{} and {}", lift(1), lift(4));
}

#[tokio::test]
async fn evaluate_scores_the_store_by_each_kind_of_split() {
    let database = Database::with_sample().await;
    let evaluate = |flags: &str| -> serde_json::Value {
        serde_json::from_str(&database.run(&format!("evaluate --json --set training.effort=fast {flags}")).unwrap())
            .unwrap()
    };
    let (total, all) = (sample().ratings().len(), evaluate(""));
    assert!(
        all["ranking"]["ndcg@10"].as_f64() > all["popularity"]["ndcg@10"].as_f64() && all["train_seconds"].is_number()
    );
    assert_eq!(all["models"].as_object().unwrap().keys().collect::<Vec<_>>(), ["blend", "gab", "mca-btd", "tg"]);
    let folds = evaluate("--folds 3 --model tg --model svd");
    assert_eq!((&folds["models"]["tg"]["ratings"], folds["models"].as_object().unwrap().len()), (&total.into(), 1));
    assert!(folds["baselines"]["svd"]["rmse"].as_f64() > Some(1.2) && folds["ranking"].is_null());
    assert!(evaluate("--model svd")["baselines"]["svd"]["rmse"].as_f64() > Some(1.2));
    let rmse = |flags: &str| evaluate(&format!("--model gab {flags}"))["models"]["gab"]["rmse"].as_f64().unwrap();
    assert!(rmse("--fraction 0.3") > rmse("") && rmse("--replay") < rmse("--split time"));
    assert!(
        database.run("evaluate --model best").unwrap_err().contains(r#"model "best" is not blend, gab, tg or mca-btd"#)
    );
}

#[test]
fn the_default_effort_does_better_than_the_fast_one() {
    let mut tables = sample().tables();
    tables.sort();
    let [fast, normal] = [&QUICK[..], &[]].map(|overrides| {
        let settings = Settings::with(overrides).unwrap();
        let experiment = Experiment { settings: &settings.training, models: &ModelName::ALL, replay: None, svd: false };
        experiment.run([Ok::<_, Stopped>(Cut::Random(0.15).split(&tables, 0, Seed::new(1)).unwrap())]).unwrap()
    });
    let biases = normal.baselines["biases"].accuracy.rmse;
    for name in ["blend", "gab", "tg"] {
        let (fast, normal) = (fast.models[name].accuracy.rmse, normal.models[name].accuracy.rmse);
        assert!(normal < fast && normal < 0.72 * biases, "{name}: {normal} against {fast}");
    }
    assert!(normal.ranking.unwrap().ndcg > 1.5 * normal.popularity.unwrap().ndcg);
}

#[test]
fn where_most_ratings_are_the_top_one_no_model_is_worse_than_biases() {
    let (mut tables, mut random) = (Tables::new(Scale::STARS), Seed::new(1).random());
    let qualities: Vec<f32> = (0..1500).map(|_| 0.5 * random.normal()).collect();
    for user in 0..3000 {
        let generosity = 5.3 + 0.8 * random.normal();
        for item in (0..8).map(|_| random.below(1500)).collect::<std::collections::BTreeSet<_>>() {
            let value = (generosity + qualities[item] + 1.5 * random.normal()).round().clamp(1.0, 5.0).into();
            tables.add_rating(&Rating { user: id(user), item: id(item), value, time: None });
        }
    }
    tables.sort();
    let settings = Settings::with(&["training.sampler.sweeps=40"]).unwrap();
    let models = [ModelName::Gab, ModelName::Tg];
    let experiment = Experiment { settings: &settings.training, models: &models, replay: None, svd: false };
    let outcome =
        experiment.run([Ok::<_, Stopped>(Cut::Random(0.2).split(&tables, 0, Seed::new(1)).unwrap())]).unwrap();
    for name in models {
        let ratio = outcome.models[name.as_str()].accuracy.rmse / outcome.baselines["biases"].accuracy.rmse;
        assert!(ratio < 1.003, "{name}: {ratio}");
    }
}

#[tokio::test]
async fn evaluate_reruns_the_papers_tables_in_which_both_models_beat_the_svd() {
    let database = Database::with_sample().await;
    let printed = database.run("evaluate --papers --json --set training.effort=fast").unwrap();
    let tables: Vec<serde_json::Value> = serde_json::from_str(&printed).unwrap();
    let sizes: Vec<_> = tables.iter().map(|table| table["rows"].as_array().unwrap().len()).collect();
    assert_eq!(sizes, [10, 4, 8, 10]);
    let rmse = |table: usize, row: usize, column: usize| -> f64 {
        tables[table]["rows"][row][column].as_str().unwrap().split(' ').next().unwrap().parse().unwrap()
    };
    for gab in [1, 4, 7] {
        assert!(rmse(0, gab, 2).max(rmse(0, gab + 1, 2)) < 0.6 * rmse(0, gab + 2, 2), "{printed}");
    }
    assert!(
        rmse(2, 1, 1) < rmse(2, 6, 1) && rmse(3, 7, 1) < rmse(3, 7, 2) && rmse(3, 7, 1) < rmse(3, 9, 1),
        "{printed}"
    );
}
