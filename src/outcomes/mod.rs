//! What came of the lists that were shown: impressions, their totals, and what an experiment's counts prove.

mod confidence;
mod list_id;
mod progress;

use serde::{Deserialize, Serialize};

pub use confidence::{Arm, Lift};
pub use list_id::{Assignment, ListId, Signer};
pub use progress::{Progress, Stage};

use crate::domain::{Id, Time};

const DAY_MILLISECONDS: i64 = 86_400_000;

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub window: jiff::SignedDuration,
    pub keep: jiff::SignedDuration,
}

/// Items of one list that were on a user's screen.
#[derive(Debug, Clone, PartialEq)]
pub struct Impression {
    pub user: Id,
    pub list: ListId,
    pub time: Time,
    pub items: Vec<Id>,
}

/// What followed from the lists that were shown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Totals {
    /// Lists that were shown.
    pub impressions: i64,
    /// Shown items that were then looked at, once for each list.
    pub clicks: i64,
    /// Purchases of shown items, and events of other kinds that weigh as much.
    pub conversions: i64,
    /// The revenue of those, less returns.
    pub value: f64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.impressions += other.impressions;
        self.clicks += other.clicks;
        self.conversions += other.conversions;
        self.value = crate::domain::six_decimals(self.value + other.value);
    }
}

/// The totals of one scenario's lists that were shown on one day.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DailyTotals {
    /// Empty for lists without one.
    pub scenario: String,
    /// Since 1970, in UTC.
    pub day: i64,
    pub totals: Totals,
}

impl DailyTotals {
    pub fn day_of(time: Time) -> i64 {
        time.0.div_euclid(DAY_MILLISECONDS)
    }

    pub fn start(&self) -> Time {
        Time(self.day * DAY_MILLISECONDS)
    }
}

/// A user who has been shown a list of an experiment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Participant {
    pub user: Id,
    pub assignment: Assignment,
    pub since: Time,
}

/// All that is kept of outcomes for good, as an export carries it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub days: Vec<DailyTotals>,
    pub participants: Vec<Participant>,
}
