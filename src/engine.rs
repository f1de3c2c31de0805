//! The live rows with a model bound to them, from which every answer is computed.
//!
//! Answers are a function of those two alone, never of the order in which rows came. So replicas, restarts and
//! rollbacks agree, and a deletion needs no special case.

use crate::{
    dataset::Tables,
    domain::{Change, Invalid},
    models::Model,
    outcomes::Signer,
    predict::{Ratings, SimilarUsers},
    recommend::{List, Lists, Recommender, Request},
    state::{Binder, Binding, State, Update},
    steering::Steering,
};

pub struct Engine {
    pub state: State,
    pub ratings: Ratings,
    pub lists: Lists,
    pub steering: Steering,
    pub signer: Signer,
}

impl Engine {
    pub fn new(model: Model, tables: &Tables) -> Self {
        let (state, ()) = rayon::join(|| State::new(tables), || model.ranker.sequence.prepare());
        let (mut ratings, lists) = rayon::join(
            || *Binder::new(Ratings::new(model.ratings, &state).into()).finish(&state),
            || *Binder::new(Lists::new(model.ranker, &state).into()).finish(&state),
        );
        ratings.similar_users = *Binder::new(SimilarUsers::new(model.circles).into()).finish(&state);
        Self {
            state,
            ratings,
            lists,
            steering: Steering::new(&tables.definitions),
            signer: Signer::new(&tables.signing_key),
        }
    }

    pub fn model(&self) -> Model {
        Model {
            ratings: self.ratings.model.clone(),
            circles: self.ratings.similar_users.circles.clone(),
            ranker: self.lists.ranker.clone(),
        }
    }

    /// Returns the change's effects, for a model that is still being bound.
    pub fn apply(&mut self, change: &Change) -> Vec<Update> {
        if let Change::Defined(definition) = change {
            _ = self.steering.define(definition).inspect_err(|error| tracing::error!("passing over {error}"));
        }
        let updates = self.state.apply(change);
        for update in &updates {
            self.ratings.follow(&self.state, update);
            self.lists.follow(&self.state, update);
        }
        updates
    }

    /// The one way to make a list.
    pub fn list(&self, request: &Request) -> Result<List, Invalid> {
        self.recommender().list(request)
    }

    pub fn recommender(&self) -> Recommender<'_> {
        Recommender { state: &self.state, ratings: &self.ratings, lists: &self.lists }
    }
}

/// A part of a model, with its binding. Each is replaced by itself, so that memory never holds two whole models.
pub trait Part: Binding + Send {
    /// Takes the place of the engine's own, and returns that.
    fn install(self: Box<Self>, engine: &mut Engine) -> Box<dyn Part>;
}

impl Part for Ratings {
    fn install(mut self: Box<Self>, engine: &mut Engine) -> Box<dyn Part> {
        std::mem::swap(&mut self.similar_users, &mut engine.ratings.similar_users);
        Box::new(std::mem::replace(&mut engine.ratings, *self))
    }
}

impl Part for SimilarUsers {
    fn install(self: Box<Self>, engine: &mut Engine) -> Box<dyn Part> {
        Box::new(std::mem::replace(&mut engine.ratings.similar_users, *self))
    }
}

impl Part for Lists {
    fn install(self: Box<Self>, engine: &mut Engine) -> Box<dyn Part> {
        Box::new(std::mem::replace(&mut engine.lists, *self))
    }
}
