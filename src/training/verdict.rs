//! What serves after the gate has spoken.

use super::{InService, Report, Validation};
use crate::models::Model;

/// What a run gives.
pub struct Trained {
    pub model: Model,
    pub report: Report,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Accepted,
    /// One part was refused for this reason, and the model has that of the one in service instead.
    Partly(String),
    Refused(String),
}

/// The gate's reasons against each part.
pub(super) struct Refusals {
    pub ratings: Option<String>,
    pub lists: Option<String>,
}

impl Refusals {
    /// A part that stays in service keeps its own scores.
    pub fn settle(self, model: Model, report: Report, in_service: Option<InService>) -> Trained {
        let lists_of =
            |report: &Report| report.validation.as_ref().map(|validation| validation.lists).unwrap_or_default();
        let with_lists =
            |report: &Report, lists| Some(Validation { lists, ..report.validation.clone().unwrap_or_default() });
        match (self.ratings, self.lists, in_service) {
            (None, None, _) => Trained { model, report, verdict: Verdict::Accepted },
            (Some(reason), None, Some(old)) if old.report.scale == report.scale => Trained {
                model: Model { ranker: model.ranker, ..old.model.clone() },
                report: Report {
                    rows: report.rows,
                    validation: with_lists(old.report, lists_of(&report)),
                    ..old.report.clone()
                },
                verdict: Verdict::Partly(format!("the earlier rating models stay, since {reason}")),
            },
            (None, Some(reason), Some(old)) if model.ratings.has_ratings() => Trained {
                model: Model { ranker: old.model.ranker.clone(), ..model },
                report: Report { validation: with_lists(&report, lists_of(old.report)), ..report },
                verdict: Verdict::Partly(format!("the earlier ranker stays, since {reason}")),
            },
            (ratings, lists, _) => {
                let reasons: Vec<String> = ratings.into_iter().chain(lists).collect();
                Trained { model, report, verdict: Verdict::Refused(reasons.join(", and ")) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        models::{ModelName, Progress, fixtures},
        training::{
            Effort, ListValidation, NextItems, Run, Settings,
            gate::{Bar, refuse_lists},
            scoring::ListScores,
        },
    };

    /// The report of a ranker with an NDCG of 0.2.
    fn against_bestsellers(ndcg: f64) -> Report {
        let [ranker, bestsellers] = [0.2, ndcg].map(|ndcg| ListScores { ndcg, ..Default::default() });
        let next_items = Some(NextItems { ranker, bestsellers, standard_error: 0.01 });
        let validation = Validation { lists: ListValidation { ranking: None, next_items }, ..Default::default() };
        Report { validation: Some(validation), ..Default::default() }
    }

    #[test]
    fn lists_that_lose_to_bestsellers_are_refused_and_the_new_ratings_serve_beside_the_old_ranker() {
        let settings =
            Settings { members: vec![ModelName::Gab], effort: Effort::Fast, ..fixtures::settings("training") };
        let (mut tables, _) = fixtures::sample();
        let ratings = Run::first(&settings, &Progress::default()).fit_members(&mut tables).unwrap();
        let [old, new] = [(); 2].map(|()| Model::untrained(tables.scale));
        let new = Model { ratings: Arc::new(ratings), ..new };
        let (old_report, new_report) = (against_bestsellers(0.24), against_bestsellers(0.25));
        assert_eq!(refuse_lists(&old.ranker, &old_report, Bar::NearBiases), None);
        let refusals = Refusals { ratings: None, lists: refuse_lists(&new.ranker, &new_report, Bar::NearBiases) };
        let in_service = InService { model: &old, report: &old_report };
        let Trained { model, report, verdict } = refusals.settle(new.clone(), new_report, Some(in_service));
        std::assert_matches!(verdict, Verdict::Partly(reason) if reason.contains("recent bestsellers"));
        assert!(Arc::ptr_eq(&model.ranker, &old.ranker) && Arc::ptr_eq(&model.ratings, &new.ratings));
        assert_eq!(report.validation, old_report.validation);
    }
}
