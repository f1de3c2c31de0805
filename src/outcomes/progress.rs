//! An experiment's counts over time, and what they prove.

use serde::{Deserialize, Serialize};

use super::{Arm, Lift};
use crate::domain::Time;

/// The chance that an experiment between equal variants ever names a winner is at most this.
const ERROR_RATE: f64 = 0.05;
/// The same for a warning about a split that is sound.
const SPLIT_ERROR_RATE: f64 = 0.001;

/// Oldest first. There is at least one stage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress(pub Vec<Stage>);

/// The counts up to one time, by variant. The first is the control.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub time: Time,
    pub arms: Vec<Arm>,
}

impl Progress {
    pub fn latest(&self) -> &Stage {
        &self.0[self.0.len() - 1]
    }
}

impl Stage {
    /// `None` for the control. The other variants share the error rate.
    pub fn lift(&self, variant: usize) -> Option<Lift> {
        let others = (self.arms.len() - 1) as f64;
        (variant > 0).then(|| self.arms[variant].lift_over(&self.arms[0], ERROR_RATE / others)).flatten()
    }

    /// The best of those that surely beat the control, or the control once it surely beats them all.
    pub fn winner(&self) -> Option<usize> {
        let lifts: Vec<_> = (1..self.arms.len()).map(|variant| (variant, self.lift(variant))).collect();
        let rate = |variant: usize| self.arms[variant].rate().unwrap_or(0.0);
        let better =
            lifts.iter().filter(|(_, lift)| lift.is_some_and(|lift| lift.low > 0.0)).map(|&(variant, _)| variant);
        let is_worse = |(_, lift): &(_, Option<Lift>)| lift.and_then(|lift| lift.high).is_some_and(|high| high < 0.0);
        better.max_by(|&a, &b| rate(a).total_cmp(&rate(b))).or(lifts.iter().all(is_worse).then_some(0))
    }

    pub fn users(&self) -> u64 {
        self.arms.iter().map(|arm| arm.users).sum()
    }

    /// Whether the users are surely not split by these shares, as when one variant fails to report its impressions.
    pub fn is_split_off(&self, shares: impl Iterator<Item = f64>) -> bool {
        let error_rate = SPLIT_ERROR_RATE / (self.arms.len() - 1) as f64;
        self.arms.iter().zip(shares).any(|(arm, share)| arm.is_off_share(self.users(), share, error_rate))
    }
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;
    use crate::math::Seed;

    /// The stage after every `step` users, of whom `share` get the second variant.
    fn looks(seed: usize, rates: [f32; 2], share: f32, users: usize, step: usize) -> impl Iterator<Item = Stage> {
        let (mut random, mut arms) = (Seed::new(7).at(seed).random(), [Arm::default(); 2]);
        (0..users / step).map(move |_| {
            for _ in 0..step {
                let variant = usize::from(random.fraction() < share);
                arms[variant].users += 1;
                arms[variant].converted += u64::from(random.fraction() < rates[variant]);
            }
            Stage { time: Time(0), arms: arms.into() }
        })
    }

    #[test]
    fn equal_variants_seldom_get_a_winner_or_a_warning_however_often_they_are_looked_at() {
        for (rate, share, step) in [(0.1, 0.5, 10), (0.02, 0.05, 100), (0.8, 0.5, 100)] {
            let ever = |is_wrong: &(dyn Fn(&Stage) -> bool + Sync)| {
                (0..1000)
                    .into_par_iter()
                    .filter(|&seed| looks(seed, [rate; 2], share, 10_000, step).any(|stage| is_wrong(&stage)))
                    .count()
            };
            let winners = ever(&|stage| stage.winner().is_some());
            let warnings = ever(&|stage| stage.is_split_off([1.0 - f64::from(share), share.into()].into_iter()));
            println!("rate {rate}, share {share}: {winners} winners, {warnings} warnings");
            assert!(winners <= 50 && warnings <= 3);
        }
    }

    #[test]
    fn a_lift_from_10_to_16_percent_is_found_within_6000_users_and_its_interval_covers_the_truth() {
        let (mut found_at, mut covered) = (Vec::new(), 0);
        for seed in 0..1000 {
            let stages: Vec<_> = looks(seed, [0.1, 0.16], 0.5, 6000, 100).collect();
            found_at.extend(stages.iter().find(|stage| stage.winner() == Some(1)).map(Stage::users));
            let holds = |lift: Lift| lift.low <= 0.6 && lift.high.is_none_or(|high| high >= 0.6);
            covered += usize::from(stages.iter().filter_map(|stage| stage.lift(1)).all(holds));
        }
        found_at.sort_unstable();
        println!(
            "found {} times, nine in ten by {} users; always covered {covered} times",
            found_at.len(),
            found_at[899]
        );
        assert!(found_at.len() >= 900 && covered >= 950);
    }

    #[test]
    fn a_control_without_conversions_can_lose_and_a_skewed_split_is_noticed() {
        let arm = |users, converted| Arm { users, converted, value: 0.0 };
        let stage = Stage { time: Time(0), arms: vec![arm(500, 0), arm(700, 90)] };
        assert_eq!(
            (stage.winner(), stage.lift(1).map(|lift| (lift.estimate, lift.high))),
            (Some(1), Some((None, None)))
        );
        assert!(stage.is_split_off([0.5, 0.5].into_iter()) && !stage.is_split_off([0.4, 0.6].into_iter()));
        assert_eq!(Stage { time: Time(0), arms: vec![arm(700, 90), arm(500, 0)] }.winner(), Some(0));
        assert_eq!(Stage { time: Time(0), arms: vec![arm(9, 9), arm(5, 5)] }.winner(), None);
    }
}
