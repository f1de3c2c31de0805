//! The live error over time, for the dashboard's chart.

use serde::{Deserialize, Serialize};

use super::{Baseline, MINUTE, Monitor, Standard, Window};
use crate::{domain::Time, models::ModelName};

const HISTORY_POINTS: usize = 600;
/// The error of fewer ratings is mostly noise.
const FEWEST_CHARTED: u64 = 30;

/// The blend's error over the latest ratings, at one time. In stars.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub time: Time,
    pub rmse: f32,
    pub mae: f32,
    pub baseline: Option<Baseline>,
    pub alarm: bool,
    pub version: i64,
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
        };
        record(&mut self.history, point);
    }
}

/// A point of a chart.
pub(super) trait Charted {
    /// Its time, and whether an alarm was up and which model served.
    fn place(&self) -> (Time, (bool, i64));
}

impl Charted for Point {
    fn place(&self) -> (Time, (bool, i64)) {
        (self.time, (self.alarm, self.version))
    }
}

/// Adds the newest point, and thins out the older ones.
pub(super) fn record<P: Charted>(history: &mut Vec<P>, point: P) {
    let (now, _) = point.place();
    history.push(point);
    if history.len() > HISTORY_POINTS {
        // Drops the point whose loss leaves the smallest gap for its age. A change of model or alarm goes last.
        let cost = |three: &[P; 3]| {
            let [(before, was), (time, is), (after, _)] = three.each_ref().map(P::place);
            (after.0 - before.0) as f64 / (now.0 - time.0 + MINUTE) as f64 * if was != is { 8.0 } else { 1.0 }
        };
        let cheapest = history.array_windows().map(cost).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        history.remove(cheapest.map_or(0, |(index, _)| index + 1));
    }
    history.retain(|point| now.0 - point.place().0.0 < 90 * 24 * 60 * MINUTE);
}
