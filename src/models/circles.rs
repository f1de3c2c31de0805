//! Each user's most similar users, which MCA-BTD adds to those whom they trust.

use super::{Packed, RatingModel};
use crate::dataset::Register;

/// It has its own ids, so that a server can replace it apart from the rating models.
#[derive(Debug, Clone, Default)]
pub struct Circles {
    /// The log position of the rows that it was found in.
    pub position: i64,
    pub users: Register,
    pub similar: Packed,
}

impl Circles {
    /// Of freshly fitted models.
    pub(super) fn of(ratings: &RatingModel) -> Self {
        let similar = ratings.tensor().map(|(_, tensor)| Packed::new(&tensor.context.similar)).unwrap_or_default();
        let users = ratings.users.ids.iter().take(ratings.users.counts.len()).filter(|_| similar.reach() > 0);
        Self { position: ratings.position, users: users.cloned().collect(), similar }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.similar.is_sound(self.users.len())
    }
}
