//! Judges whether the latest ratings show drift.

use foldhash::HashMap;

use super::{LATEST, Monitor, Scored, Standard};
use crate::models::ModelName;

/// The alarm looks at this many of the latest ratings, and again after each `ALARM_STEP`.
const ALARM_WINDOW: usize = 400;
const ALARM_STEP: usize = 20;
/// Each user adds at most 1 to the evidence, so it takes three to reach this.
const ALARM_EVIDENCE: f32 = 2.5;
/// A user counts for at most this many ratings.
const USER_SHARE: f32 = 20.0;

impl Monitor {
    /// Moves the latest ratings on, and the alarm with them. How the scores are batched makes no difference.
    pub fn watch(&mut self, scores: &[Scored], standard: Standard) {
        for &scored in scores {
            if self.latest.len() == LATEST {
                self.latest.pop_front();
            }
            self.latest.push_back(scored);
            self.unjudged = (self.unjudged + 1) % ALARM_STEP;
            if self.unjudged == 0 {
                self.alarm = self.evidence(standard) > if self.alarm { 0.0 } else { ALARM_EVIDENCE };
            }
        }
    }

    /// About how many more users show drift than show health. A plain threshold on the RMSE would not do: one user's
    /// binge moves it more than a real shift, which live learning partly hides.
    fn evidence(&self, standard: Standard) -> f32 {
        let mut by_user: HashMap<u16, Vec<&Scored>> = HashMap::default();
        self.latest
            .iter()
            .rev()
            .take(ALARM_WINDOW)
            .for_each(|scored| by_user.entry(scored.user).or_default().push(scored));
        let (mut missed, mut reversed) = (0.0, 0.0);
        for scores in by_user.values() {
            let mean =
                |of: &dyn Fn(&Scored) -> f32| scores.iter().map(|scored| of(scored)).sum::<f32>() / scores.len() as f32;
            let share = (scores.len() as f32).min(USER_SHARE) / USER_SHARE;
            if let Some(baseline) = standard.baseline {
                let squares = mean(&|scored| scored.error(ModelName::Blend).unwrap_or(0.0).powi(2) as f32);
                missed += (share * (squares / (standard.tolerance * baseline.rmse.max(0.25)).powi(2) - 1.0).min(4.0))
                    .min(1.0);
            }
            // Healthy users rate the well liked items above the others.
            let (stars, bias) = (mean(&|scored| scored.stars), mean(&|scored| scored.item_bias));
            let spread = (mean(&|scored| (scored.stars - stars).powi(2))
                * mean(&|scored| (scored.item_bias - bias).powi(2)))
            .sqrt();
            let correlation = mean(&|scored| (scored.stars - stars) * (scored.item_bias - bias)) / (spread + 0.02);
            reversed += (-correlation * share * 4.0).clamp(-1.0, 1.0) - 0.1 * share;
        }
        f32::max(missed, reversed)
    }
}
