//! `tastemaker evaluate`: trains on some rows and scores on others.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use foldhash::HashSet;

use super::{Settings, files::Files, open_whole_store};
use crate::{
    dataset::{Tables, seconds},
    domain::Change,
    evaluate::{Cut, Experiment, Group, Outcome, Scores, next_item, papers::Rerun, thinned},
    math::Seed,
    models::ModelName,
    training::{
        Solver,
        scoring::{ListScores, Split},
    },
};

#[derive(clap::Args)]
pub struct Evaluate {
    /// Ratings to train on [default: --ratings or DIR, else the store's]
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,
    /// Ratings to score, or interactions if there are no ratings to train on [default: a split of the others]
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// How to hold ratings out when there is no --test [default: random, or time with --replay]
    #[arg(long, conflicts_with = "test")]
    split: Option<By>,
    /// The share that a random or time split holds out
    #[arg(long, default_value_t = 0.1, value_name = "SHARE")]
    test_share: f64,
    /// Score every rating once, in this many folds
    #[arg(long, conflicts_with_all = ["test", "split", "replay", "papers"], value_parser = clap::value_parser!(u8).range(2..))]
    folds: Option<u8>,
    /// Train on only this share of the training rows
    #[arg(long, default_value_t = 1.0, value_name = "SHARE")]
    fraction: f64,
    /// Train and score only this: blend, gab, tg, mca-btd, or the baseline svd
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Score the test ratings in order of time, learning each once it is scored, as a server does
    #[arg(long)]
    replay: bool,
    /// Score lists on what each user did next, beside simple methods [default where there are no ratings]
    #[arg(long, conflicts_with_all = ["split", "folds", "replay", "model", "papers"])]
    next_item: bool,
    /// Rerun the tables of both papers on this data
    #[arg(long, conflicts_with_all = ["replay", "model"])]
    papers: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    files: Files,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Random,
    Time,
}

impl Evaluate {
    pub async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        ensure!(self.test_share > 0.0 && self.test_share < 1.0, "--test-share must be between 0 and 1");
        ensure!(self.fraction > 0.0 && self.fraction <= 1.0, "--fraction must be above 0 and at most 1");
        let named = self
            .model
            .iter()
            .filter(|name| *name != "svd")
            .map(|name| name.parse())
            .collect::<Result<Vec<ModelName>, _>>()?;
        let (mut tables, test) = if self.train.is_none() && self.files.is_empty() {
            ensure!(self.test.is_none(), "--test needs --train, or another file to train on");
            (open_whole_store(settings).await?.snapshot(None).await?.tables, Vec::new())
        } else {
            self.files.read_tables(settings, self.train.as_deref(), self.test.as_deref())?
        };
        ensure!(self.test.is_none() || !test.is_empty(), "the --test file holds no rows");
        let rates =
            self.split.is_some() || self.folds.is_some() || self.replay || self.papers || !self.model.is_empty();
        ensure!(!rates || !tables.ratings.is_empty(), "there are no ratings to score: use --next-item for lists");
        let next_item = self.next_item || tables.ratings.is_empty();
        tables.kinds.apply(&settings.interactions);
        tables.sort();
        let seed = Seed::new(settings.training.seed);
        let cut = match (self.folds, self.split) {
            (Some(folds), _) => Cut::Folds(folds.into()),
            (_, by) if by == Some(By::Time) || (by.is_none() && (self.replay || next_item)) => {
                Cut::Time(self.test_share)
            }
            _ => Cut::Random(self.test_share),
        };
        let mut splits = (0..cut.folds()).map(|fold| {
            let Split { train, test } =
                if test.is_empty() { cut.split(&tables, fold, seed)? } else { apart(&tables, &test) };
            anyhow::Ok(Split {
                train: if self.fraction < 1.0 { thinned(&train, self.fraction, seed) } else { train },
                test,
            })
        });
        if next_item {
            let outcome = next_item::run(&settings.training, splits.next().context("there is no split")??)?;
            ensure!(!outcome.next_items.is_empty(), "nothing to test: no test row follows an earlier row of its user");
            let lists = outcome.next_items.iter().map(|(&name, &scores)| (name, scores));
            let text = format!("Trained in {:.2} s.\n\n{}", outcome.train_seconds, describe_lists(lists));
            return super::print(&if self.json { serde_json::to_string_pretty(&outcome)? } else { text });
        }
        if self.papers {
            let split = splits.next().context("there is no split")??;
            let tables = Rerun { settings: &settings.training, split: &split }.tables()?;
            let text = tables
                .iter()
                .map(|table| format!("{}\n\n{}", table.title, markdown(&table.rows)))
                .collect::<Vec<_>>()
                .join("\n");
            return super::print(&if self.json { serde_json::to_string_pretty(&tables)? } else { text });
        }
        let experiment = Experiment {
            settings: &settings.training,

            models: if self.model.is_empty() { &ModelName::ALL } else { &named },
            replay: self.replay.then_some(settings.drift.tolerance),
            svd: named.len() < self.model.len() || settings.training.solver == Solver::Paper,
        };
        let outcome = experiment.run(splits)?;
        super::print(&if self.json { serde_json::to_string_pretty(&outcome)? } else { describe(&outcome, self.replay) })
    }
}

/// Takes the test file's rows out of training, and with a rating all of its pair's interactions.
fn apart(tables: &Tables, test: &[Change]) -> Split {
    let key = |row: &Change| {
        let (user, item, time) = match row {
            Change::Rated(rating) => (&rating.user, &rating.item, None),
            Change::Interacted(event) => (&event.user, &event.item, Some(seconds(event.time))),
            _ => return None,
        };
        Some((tables.users.ids.find(user)?, tables.items.ids.find(item)?, time))
    };
    let tested: HashSet<_> = test.iter().filter_map(key).collect();
    let train = tables
        .filtered(|user, item, time| [None, Some(time)].iter().all(|&time| !tested.contains(&(user.0, item.0, time))));
    if train.rows() < tables.rows() {
        tracing::warn!("left {} rows out of training, since the test file tells of them", tables.rows() - train.rows());
    }
    Split { train, test: test.to_vec() }
}

fn describe_lists<'a>(lists: impl Iterator<Item = (&'a str, ListScores)>) -> String {
    let row = |(name, scores): (&str, ListScores)| {
        let figures = [scores.ndcg, scores.recall, scores.recall_at_20.unwrap_or(0.0), scores.coverage];
        [name.to_owned()].into_iter().chain(figures.map(|figure| format!("{figure:.4}"))).collect()
    };
    let header = ["Lists", "NDCG@10", "Recall@10", "Recall@20", "Coverage"].map(String::from).to_vec();
    markdown(&[header].into_iter().chain(lists.map(row)).collect::<Vec<_>>())
}

fn markdown(rows: &[Vec<String>]) -> String {
    let widths: Vec<usize> =
        (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0)).collect();
    let line = |cells: &[String]| {
        cells.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
    [&rows[0], &rule].into_iter().chain(&rows[1..]).map(|row| line(row)).collect()
}

fn describe(outcome: &Outcome, replayed: bool) -> String {
    let figure = |figure: Option<f64>| figure.map_or(String::new(), |figure| format!("{figure:.4}"));
    let table = |header: &[&str], rows: &mut dyn Iterator<Item = (String, Vec<Option<f64>>)>| {
        let rows = rows.map(|(name, figures)| [name].into_iter().chain(figures.into_iter().map(figure)).collect());
        markdown(&[header.iter().map(|cell| cell.to_string()).collect()].into_iter().chain(rows).collect::<Vec<_>>())
    };
    let all = || {
        outcome
            .models
            .iter()
            .map(|(name, scores)| (name.clone(), scores))
            .chain(outcome.baselines.iter().map(|(name, scores)| (format!("{name} (baseline)"), scores)))
    };
    let figures = |scores: &Scores| {
        let errors =
            [Some(scores.accuracy.rmse), Some(scores.accuracy.mae), scores.rmse_without_time, scores.interval_coverage];
        errors.into_iter().chain(scores.thresholds.iter().flat_map(|at| [at.precision, at.recall])).collect()
    };
    let header = ["Model", "RMSE", "MAE", "RMSE, no time", "In interval", "P at 3.5", "R at 3.5", "P at 4", "R at 4"];
    let mut parts = vec![
        format!("Trained in {:.2} s.\n", outcome.train_seconds),
        table(&header, &mut all().map(|(name, scores)| (name, figures(scores)))),
    ];
    let lists = [("ranker", outcome.ranking), ("popularity (baseline)", outcome.popularity)];
    let lists = lists.into_iter().filter_map(|(name, scores)| Some((name, scores?)));
    parts.extend(outcome.ranking.map(|_| describe_lists(lists)));
    type Groups = fn(&Scores) -> &[Group];
    let sides: [(&str, Groups); 2] = [
        ("RMSE by the user's ratings", |scores| &scores.by_user_ratings),
        ("RMSE by the item's ratings", |scores| &scores.by_item_ratings),
    ];
    for (title, groups) in sides {
        let names = all().take(1).flat_map(|(_, scores)| groups(scores)).map(|group| group.training_ratings);
        let mut rows =
            all().map(|(name, scores)| (name, groups(scores).iter().map(|group| Some(group.accuracy.rmse)).collect()));
        parts.push(table(&[title].into_iter().chain(names).collect::<Vec<_>>(), &mut rows));
    }
    let alarm = match &outcome.alarms[..] {
        [] => "The drift alarm was never raised.\n".into(),
        counts => format!("The drift alarm was raised after this many ratings: {counts:?}.\n"),
    };
    parts.extend(replayed.then_some(alarm));
    parts.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Id, Interaction, Rating, Scale};

    #[test]
    fn nothing_of_a_tested_pair_stays_in_training() {
        let (mut tables, user) = (Tables::new(Scale::STARS), Id::trusted("u"));
        let [tested, _] = ["a", "b"].map(Id::trusted).map(|item| {
            let rating = Rating { user: user.clone(), item: item.clone(), value: 5.0, time: None };
            tables.add_rating(&rating);
            tables.add_interaction(&Interaction::new(user.clone(), item, "view".into(), None));
            rating
        });
        let train = apart(&tables, &[Change::Rated(tested)]).train;
        assert_eq!((&train.ratings[..], &train.interactions[..]), (&tables.ratings[1..], &tables.interactions[1..]));
    }
}
