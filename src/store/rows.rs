//! Ratings, interactions and edges as queries return them.

use crate::domain::{Edge, Id, Interaction, Rating, Time};

/// Earlier than any time. It is stored for an undated interaction, since a key holds no NULL.
pub(super) const UNDATED: i64 = i64::MIN + 1;
pub(super) const INTERACTION_COLUMNS: &str = "user_id, item_id, kind, happened_at, quantity, revenue";

pub(super) fn time_key(time: Option<Time>) -> i64 {
    time.map_or(UNDATED, |time| time.0)
}

pub(super) fn rating((user, item, value, time): (String, String, f64, Option<i64>)) -> Rating {
    Rating { user: Id::trusted(&user), item: Id::trusted(&item), value, time: time.map(Time) }
}

pub(super) type InteractionRow<S> = (S, S, S, i64, Option<f64>, Option<f64>);

pub(super) fn interaction<S: AsRef<str>>((user, item, kind, time, quantity, value): InteractionRow<S>) -> Interaction {
    let (user, item) = (Id::trusted(user.as_ref()), Id::trusted(item.as_ref()));
    Interaction {
        user,
        item,
        kind: kind.as_ref().into(),
        time: (time != UNDATED).then_some(Time(time)),
        quantity,
        value,
        recommendation: None,
    }
}

pub(super) fn edge((truster, trustee, weight): (String, String, f64)) -> Edge {
    Edge { truster: Id::trusted(&truster), trustee: Id::trusted(&trustee), weight }
}
