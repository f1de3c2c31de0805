//! What all lists of items share: checking what is asked for, applying the scenario, and issuing the list's id.

use super::list_items::{List, Wording};
use crate::{
    domain::{Id, Time},
    engine::Engine,
    http::{App, Error, Result, access::Caller},
    outcomes::{Impression, ListId},
    recommend::{ITEM, Likeness, RankBy, Request},
    service::Live,
    state::Visitor,
    steering::{Asker, Campaigns, Parameters, Steered},
};

/// A request for a list, from whichever route.
#[derive(Default)]
pub struct Listing {
    pub parameters: Parameters,
    pub user: Option<Id>,
    pub visitor: Visitor,
    pub like: Option<(Id, Likeness)>,
    /// Whether it goes by popularity unless its parameters say otherwise, whoever its user is.
    pub is_popular: bool,
}

/// A request that is ready to be answered.
struct Checked {
    steered: Steered,
    /// As the caller named them.
    user: Option<Id>,
    /// Who will see it: that user, or else the token's.
    viewer: Option<Id>,
}

impl Listing {
    pub async fn answer(self, app: &App, caller: &Caller) -> Result<List> {
        let (checked, is_costly) = {
            let engine = &app.service.read().engine;
            let checked = self.check(app, caller, engine)?;
            let is_costly = checked.steered.request.is_costly(&engine.state);
            (checked, is_costly)
        };
        app.scan(is_costly, |live| checked.answer(app, caller, live)).await
    }

    /// The same, and counts what it rests on, unless bestsellers were asked for.
    pub async fn answer_and_count(self, app: &App, caller: &Caller) -> Result<List> {
        let list = self.answer(app, caller).await?;
        if list.is_meant_to_be_personal {
            let is_unknown = |user: &str| {
                let state = &app.service.read().engine.state;
                state.find_owner(&Id::trusted(user)).is_none()
            };
            app.service.metrics.count_answer(list.basis, || list.user.as_deref().is_some_and(is_unknown));
        }
        Ok(list)
    }

    fn check(self, app: &App, caller: &Caller, Engine { state, steering, .. }: &Engine) -> Result<Checked> {
        let Self { parameters, user, visitor, like, is_popular } = self;
        let reading = user.as_ref().map(|user| caller.reading(state, user)).transpose()?;
        let viewer = user.clone().or_else(|| caller.user().cloned());
        if parameters.record == Some(true) && viewer.is_none() {
            return Err(Error::new("invalid_parameter", "record=true needs the user who is shown the list"));
        }
        let time = parameters.time()?.unwrap_or_else(Time::now);
        let own = parameters.request(app.limits(), &state.kinds, Campaigns::At(time))?;
        let shown = parameters.wanted_attributes().into_iter().filter(|name| *name != "true");
        let is_id = |name: &str| name == ITEM && !state.attribute_names().contains(ITEM);
        caller.check_sees(&app.access, own.attribute_names().filter(|name| !is_id(name)).chain(shown))?;
        own.check_terms(state, |name| caller.may_see(&app.access, name))?;

        let asker = Asker {
            viewer: viewer.as_ref().map(|user| state.owner(user)),
            is_token: caller.user().is_some(),
            limits: app.limits(),
        };
        let mut steered = steering.apply(state, parameters, own, asker)?;
        let request = &mut steered.request;
        if is_popular && reading.is_some() && steered.parameters.rank_by.is_none() {
            request.rank_by = RankBy::Popularity;
        }
        (request.user, request.visitor, request.like) = (reading, visitor, like);
        request.exposure = Some(app.service.recorder.exposure.clone());
        Ok(Checked { steered, user, viewer })
    }
}

impl Checked {
    fn answer(self, app: &App, caller: &Caller, Live { engine, version, .. }: &Live) -> Result<List> {
        let Self { steered: Steered { parameters, request, scenario, assignment }, user, viewer } = self;
        let (list, (assignment, variant)) = (engine.list(&request)?, assignment.unzip());
        let is_visible = &|name: &str| caller.may_see(&app.access, name);
        let wording = Wording { state: &engine.state, attributes: parameters.wanted_attributes(), is_visible };
        let id = ListId {
            number: rand::random(),
            issued: Time::now(),
            model: *version,
            scenario,
            assignment,
            is_first_page: request.offset == 0,
        };
        let mut answer = List {
            id: engine.signer.sign(&id, viewer.as_ref()),
            scenario: id.scenario.as_ref().map(Id::to_string),
            variant,
            notice: (list.items.is_empty() && request.offset == 0).then(|| why_empty(&request)),
            user: user.as_ref().map(Id::to_string),
            item: request.like.as_ref().map(|(item, _)| item.to_string()),
            model_version: *version,
            basis: list.basis,
            items: list.items.into_iter().map(|listed| wording.item(listed)).collect(),
            is_meant_to_be_personal: request.sales.is_none() && request.rank_by != RankBy::Popularity,
        };
        if let Some(user) = viewer.filter(|_| parameters.record == Some(true) && !answer.items.is_empty()) {
            let items = answer.items.iter().map(|listed| listed.item.clone()).collect();
            let allowed = caller.user().map_or(Ok(()), |user| app.access.charge(user, 1));
            let noted = allowed
                .and_then(|()| Ok(app.service.recorder.note(Impression { user, time: id.issued, list: id, items })?));
            answer.notice = noted.err().map(|error| format!("the list was not recorded: {}", error.message));
        }
        Ok(answer)
    }
}

fn why_empty(request: &Request) -> String {
    match &request.sales {
        Some(sales) if sales.rising => format!("no eligible item gained users in the window before {}", request.now),
        Some(_) => format!("no eligible item had a user in the window before {}", request.now),
        None => "no available item passes the filters and is one that this user may be shown".into(),
    }
}
