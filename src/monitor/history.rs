//! The live error over time, for the dashboard's chart.

use serde::{Deserialize, Serialize};

use super::{Baseline, MINUTE, Monitor, Standard, Window};
use crate::{domain::Time, models::ModelName};

const HISTORY_POINTS: usize = 600;
/// A figure from fewer ratings or steps is mostly noise.
pub const FEWEST_CHARTED: u64 = 30;

/// The blend's error over the latest ratings, at one time. In stars.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub time: Time,
    pub rmse: f32,
    pub mae: f32,
    pub baseline: Option<Baseline>,
    pub alarm: bool,
    pub version: i64,
    /// See [`Charted::silence`]. It is stored apart, so that a document without it can be read.
    #[serde(skip)]
    pub silence: i64,
}

impl Monitor {
    pub(super) fn record(&mut self, time: Time, standard: Standard) {
        let errors = self.errors(ModelName::Blend, Window::Latest, time);
        let Some((rmse, mae)) = errors.rmse().zip(errors.mae()).filter(|_| errors.count >= FEWEST_CHARTED) else {
            return;
        };
        let point = Point {
            time,
            rmse: rmse as f32,
            mae: mae as f32,
            baseline: standard.baseline,
            alarm: self.alarm,
            version: standard.version,
            silence: 0,
        };
        record(&mut self.history, point);
    }
}

/// A point of a chart.
pub trait Charted: Copy {
    /// Its time, and whether an alarm was up and which model served.
    fn place(&self) -> (Time, (bool, i64));

    /// The longest time without data since the point before, in milliseconds. Thinning alone leaves gaps too.
    fn silence(&mut self) -> &mut i64;
}

impl Charted for Point {
    fn place(&self) -> (Time, (bool, i64)) {
        (self.time, (self.alarm, self.version))
    }

    fn silence(&mut self) -> &mut i64 {
        &mut self.silence
    }
}

/// Adds the newest point, and thins out the older ones.
pub(super) fn record<P: Charted>(history: &mut Vec<P>, mut point: P) {
    let (now, _) = point.place();
    *point.silence() = history.last().map_or(0, |last| now.0 - last.place().0.0);
    history.push(point);
    if history.len() > HISTORY_POINTS {
        // Drops the point whose loss leaves the smallest gap for its age. A change of model or alarm goes last.
        let cost = |three: &[P; 3]| {
            let [(before, was), (time, is), (after, _)] = three.each_ref().map(P::place);
            (after.0 - before.0) as f64 / (now.0 - time.0 + MINUTE) as f64 * if was != is { 8.0 } else { 1.0 }
        };
        let cheapest = history.array_windows().map(cost).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let index = cheapest.map_or(0, |(index, _)| index + 1);
        let silence = *history.remove(index).silence();
        let next = history[index].silence();
        *next = silence.max(*next);
    }
    history.retain(|point| now.0 - point.place().0.0 < 90 * 24 * 60 * MINUTE);
}
