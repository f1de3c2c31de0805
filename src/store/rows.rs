//! Ratings, interactions and edges as queries return them, with the columns in the tables' order.

use crate::domain::{Edge, Id, Interaction, Rating, Time};

pub(super) fn rating((user, item, value, time): (String, String, f64, Option<i64>)) -> Rating {
    Rating { user: Id::trusted(&user), item: Id::trusted(&item), value, time: time.map(Time) }
}

pub(super) fn interaction((user, item, kind, time): (String, String, String, Option<i64>)) -> Interaction {
    Interaction { user: Id::trusted(&user), item: Id::trusted(&item), kind: kind.into(), time: time.map(Time) }
}

pub(super) fn edge((truster, trustee, weight): (String, String, f64)) -> Edge {
    Edge { truster: Id::trusted(&truster), trustee: Id::trusted(&trustee), weight }
}
