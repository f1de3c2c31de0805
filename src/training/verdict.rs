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
        models::{Progress, fixtures},
        training::{
            Effort, Run, Settings,
            gate::{Bar, refuse_lists},
        },
    };

    #[test]
    fn lists_that_lose_to_bestsellers_are_refused_and_the_new_ratings_serve_beside_the_old_ranker() {
        let mut tables = crate::sample::Sample::new(400, 100, 1).tables();
        let settings = Settings { effort: Effort::Fast, ..fixtures::settings("training") };
        let [old, mut new] = [(); 2].map(|()| Run::first(&settings, &Progress::default()).train(&mut tables).unwrap());
        assert_eq!(refuse_lists(&new.model.ranker, &new.report, Bar::NearBiases), None);
        let next = new.report.validation.as_mut().unwrap().lists.next_items.as_mut().unwrap();
        next.bestsellers.ndcg = 1.1 * next.ranker.ndcg + 4.0 * next.standard_error;
        let refusals = Refusals { ratings: None, lists: refuse_lists(&new.model.ranker, &new.report, Bar::NearBiases) };
        let in_service = InService { model: &old.model, report: &old.report };
        let Trained { model, report, verdict } = refusals.settle(new.model.clone(), new.report, Some(in_service));
        std::assert_matches!(verdict, Verdict::Partly(reason) if reason.contains("recent bestsellers"));
        assert!(Arc::ptr_eq(&model.ranker, &old.model.ranker) && Arc::ptr_eq(&model.ratings, &new.model.ratings));
        assert_eq!(report.validation, old.report.validation);
    }
}
