//! The `[training]` settings. `config/default.toml` explains each.

use std::str::FromStr;

use jiff::{SignedDuration, tz::TimeZone};
use serde::Deserialize;

use crate::{
    domain::{Invalid, Time, quoted},
    math::MAX_WIDTH,
    models::{Auto, ModelName, factorization::paper, ranker, tensor},
};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub schedule: Schedule,
    pub after_changes: i64,
    pub drift_cooldown: SignedDuration,
    pub threads: usize,
    pub warm_start: bool,
    pub effort: Effort,
    pub solver: Solver,
    pub seed: u64,
    pub members: Vec<ModelName>,
    pub sampler: Sampler,
    pub paper: paper::Settings,
    pub tensor: tensor::Settings,
    pub ranker: ranker::Settings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Fast,
    Normal,
    Thorough,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    Sampler,
    Paper,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampler {
    pub rank: Auto<usize>,
    pub sweeps: Auto<usize>,
    pub theta: Auto<f32>,
    pub c: Auto<f32>,
    pub attributes: Auto<bool>,
    pub trust: Auto<bool>,
    pub history: bool,
    pub time: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Schedule {
    Off,
    Every(SignedDuration),
    /// In UTC.
    Cron(Box<croner::Cron>),
}

impl Schedule {
    /// When a run is next due, after one at `last`.
    pub fn next(&self, last: Time) -> Option<Time> {
        match self {
            Self::Off => None,
            Self::Every(interval) => Some(last.plus(*interval)),
            Self::Cron(cron) => {
                let next = cron.find_next_occurrence(&last.timestamp().to_zoned_datetime(TimeZone::UTC), false).ok()?;
                Some(next.timestamp().into())
            }
        }
    }
}

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let days = jiff::SpanRelativeTo::days_are_24_hours();
        match text.parse::<jiff::Span>().and_then(|span| span.to_duration(days)) {
            _ if text == "off" => Ok(Self::Off),
            Ok(interval) if interval.is_positive() => Ok(Self::Every(interval)),
            _ => croner::Cron::from_str(&text).map(|cron| Self::Cron(Box::new(cron))).map_err(|_| {
                format!("{} is not \"off\", an interval such as \"1h\", or cron such as \"0 3 * * *\"", quoted(&text))
            }),
        }
    }
}

impl Settings {
    /// Refuses what no model can be built from.
    pub fn check(&self) -> Result<(), Invalid> {
        let (sampler, tensor, ranks) = (&self.sampler, &self.tensor, 1..MAX_WIDTH);
        let positive = |setting: Auto<f32>| setting.0.is_none_or(|value| value > 0.0 && value.is_finite());
        let core = [tensor.blocks, tensor.rank, tensor.rank, tensor.time_rank, tensor.trust_rank]
            .into_iter()
            .fold(1, usize::saturating_mul);
        let rules = [
            (
                !self.members.is_empty() && !self.members.contains(&ModelName::Blend),
                "members must list some of gab, tg and mca-btd",
            ),
            (sampler.rank.0.is_none_or(|rank| ranks.contains(&rank)), "sampler.rank must be from 1 to 63"),
            (sampler.sweeps.0 != Some(0), "sampler.sweeps must be at least 1"),
            (ranks.contains(&self.paper.rank), "paper.rank must be from 1 to 63"),
            (
                ranks.contains(&tensor.blocks.saturating_mul(tensor.rank)),
                "tensor.blocks times tensor.rank must be from 1 to 63",
            ),
            ((1..=4096).contains(&core), "tensor's cores must have from 1 to 4096 entries in all"),
            ((1..=64).contains(&tensor.time_bins), "tensor.time_bins must be from 1 to 64"),
            (tensor.fill.0.is_none_or(|fill| (0.0..=20.0).contains(&fill)), "tensor.fill must be from 0 to 20"),
            (positive(tensor.penalty) && tensor.core_penalty > 0.0, "tensor's penalties must be above zero"),
            (positive(self.ranker.penalty), "ranker.penalty must be above zero"),
        ];
        rules
            .into_iter()
            .find(|rule| !rule.0)
            .map_or(Ok(()), |(_, rule)| Err(Invalid::new("invalid_setting", format!("training.{rule}"))))
    }

    /// Tells settings that would give another kind of model, which cannot warm-start from this one.
    pub(super) fn recipe(&self) -> u32 {
        let Self { effort, solver, seed, members, sampler, paper, tensor, ranker, .. } = self;
        crc32fast::hash(format!("{:?}", (effort, solver, seed, members, sampler, paper, tensor, ranker)).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_an_interval_a_cron_line_or_off() {
        let next = |text: &str| {
            Schedule::try_from(text.to_owned())
                .map(|schedule| schedule.next("2021-03-14T10:30:00Z".parse().unwrap()).map(|time| time.to_string()))
        };
        assert_eq!(next("90m"), Ok(Some("2021-03-14T12:00:00Z".into())));
        assert_eq!(next("1d"), Ok(Some("2021-03-15T10:30:00Z".into())));
        assert_eq!(next("0 3 * * *"), Ok(Some("2021-03-15T03:00:00Z".into())));
        assert_eq!(next("off"), Ok(None));
        assert!(next("0s").is_err() && next("often").is_err());
    }
}
