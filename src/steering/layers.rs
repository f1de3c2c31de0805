//! How a request, its scenario and its variant combine.

use super::{Campaigns, Parameters, Steering, parameters::wrong};
use crate::{
    domain::{Id, Invalid, Limits, Time, quoted},
    outcomes::Assignment,
    recommend::{RankBy, Repeats, Request},
    state::State,
};

/// Who asks for a list, and for whom.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// Whose variant to serve.
    pub viewer: Option<&'a Id>,
    /// A token may only narrow a scenario.
    pub is_token: bool,
    pub limits: &'a Limits,
}

/// A request with its scenario and its variant applied.
pub struct Steered {
    pub parameters: Parameters,
    pub request: Request,
    pub scenario: Option<Id>,
    /// With the variant's name.
    pub assignment: Option<(Assignment, String)>,
}

fn attribute_of(term: &str) -> &str {
    term.split(':').next().unwrap_or_default()
}

impl Parameters {
    /// Its values replace those of `base`, and its lists add to them. Only terms of `with` on one attribute replace too,
    /// since they would otherwise be alternatives.
    pub fn over(mut self, mut base: Self) -> Self {
        base.with.retain(|term| self.with.iter().all(|own| attribute_of(own) != attribute_of(term)));
        if self.rank_by.is_some_and(|by| by != RankBy::Popularity) {
            (base.window, base.kind, base.rising) = (None, None, None);
        }
        base.rank_by.take_if(|_| self.counts_sales());
        base.include_seen.take_if(|_| self.repeats == Some(Repeats::Never));
        base.repeats.take_if(|repeats| *repeats == Repeats::Never && self.include_seen == Some(true));
        self.laid_over(base)
    }

    /// The first of its parameters that would show what the scenario would not.
    fn loosening(&self, scenario: &Self) -> Option<&'static str> {
        fn changes<T: PartialEq>(own: &Option<T>, set: &Option<T>) -> bool {
            own.is_some() && set.is_some() && own != set
        }
        let is_ordered = scenario.rank_by.is_some() || scenario.counts_sales();
        let reorders = |is_given: bool, is_same: bool| is_ordered && is_given && !is_same;
        let loosenings = [
            ("n", self.n.zip(scenario.n).is_some_and(|(own, most)| own > most)),
            ("include_seen", self.include_seen == Some(true) && scenario.include_seen != Some(true)),
            ("repeats", changes(&self.repeats, &scenario.repeats)),
            ("rank_by", reorders(self.rank_by.is_some(), self.rank_by == scenario.rank_by)),
            ("window", reorders(self.window.is_some(), self.window == scenario.window)),
            ("kind", reorders(self.kind.is_some(), self.kind == scenario.kind)),
            ("rising", reorders(self.rising.is_some(), self.rising == scenario.rising)),
            ("model", changes(&self.model, &scenario.model)),
            ("explore", changes(&self.explore, &scenario.explore)),
            ("explain", self.explain == Some(true) && scenario.explain == Some(false)),
            ("record", changes(&self.record, &scenario.record)),
            ("boost", !self.boost.is_empty() && !scenario.boost.is_empty()),
            // A pin could undo a burial.
            ("pin", !self.pin.is_empty() && !scenario.boost.is_empty()),
        ];
        loosenings.into_iter().find_map(|(name, loosens)| loosens.then_some(name))
    }

    /// Refuses what could not serve as a scenario or a variant.
    pub fn check_stored(&self, state: &State, limits: &Limits) -> Result<Request, Invalid> {
        for (name, is_given) in
            [("scenario", self.scenario.is_some()), ("at", self.at.is_some()), ("offset", self.offset.is_some())]
        {
            (!is_given).ok_or_else(|| wrong(format!("{name} belongs in a request, and cannot be stored")))?;
        }
        let request = self.request(limits, &state.kinds, Campaigns::All)?;
        // A site may be set up before its catalogue is loaded.
        if state.counts().items > 0 {
            request.check_terms(state, |_| true)?;
            if let Some(item) = request.pins.iter().find(|item| state.find_item(item).is_none()) {
                return Err(wrong(format!("pin: there is no item {}", quoted(item.as_str()))));
            }
        }
        Ok(request)
    }
}

impl Steering {
    /// `own` is the request that the `asked` parameters make by themselves.
    pub fn apply(&self, state: &State, mut asked: Parameters, own: Request, asker: Asker) -> Result<Steered, Invalid> {
        let Some(name) = asked.scenario.take().map(|name| name.check(asker.limits)).transpose()? else {
            return Ok(Steered { parameters: asked, request: own, scenario: None, assignment: None });
        };
        let scenario = self.scenario(&name)?;
        if let Some(parameter) = asked.loosening(scenario).filter(|_| asker.is_token) {
            return Err(Invalid::new(
                "forbidden",
                format!("a token may only narrow a scenario, and {parameter} would loosen this one"),
            ));
        }
        (asked.with, asked.candidates) = Default::default();
        let mut parameters = asked.over(scenario.clone());
        let drawn =
            self.running_in(&name).zip(asker.viewer).map(|((_, experiment), user)| experiment.draw(state.lot(user)));
        if let Some((_, variant)) = drawn {
            parameters = variant.parameters.clone().over(parameters);
        }
        // Or a token could look ahead to a campaign, or past its end.
        let time = if asker.is_token { Time::now() } else { own.now };
        let mut request = parameters.request(asker.limits, &state.kinds, Campaigns::At(time))?;
        request.filter.also_with = own.filter.with;
        if let Some(mut asked) = own.filter.candidates {
            let allowed: Option<foldhash::HashSet<Id>> = request.filter.candidates.take().map(FromIterator::from_iter);
            asked.retain(|item| allowed.as_ref().is_none_or(|allowed| allowed.contains(item)));
            request.filter.candidates = Some(asked);
        }
        let assignment = drawn.map(|(assignment, variant)| (assignment, variant.name.clone()));
        Ok(Steered { parameters, request, scenario: Some(name), assignment })
    }
}
