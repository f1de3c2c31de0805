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
        let lists_of = |report: &Report| report.validation.as_ref().map(|validation| validation.lists).unwrap_or_default();
        let with_lists = |report: &Report, lists| Some(Validation { lists, ..report.validation.clone().unwrap_or_default() });
        match (self.ratings, self.lists, in_service) {
            (None, None, _) => Trained { model, report, verdict: Verdict::Accepted },
            (Some(reason), None, Some(old)) if old.report.scale == report.scale => Trained {
                model: Model { ratings: old.model.ratings.clone(), ..model },
                report: Report { rows: report.rows, validation: with_lists(old.report, lists_of(&report)), ..old.report.clone() },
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
