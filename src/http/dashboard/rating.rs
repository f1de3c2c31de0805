//! Rating from the Explore page, and the receipt that the next page shows once.

use axum::{
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Redirect},
};
use cookie::{Cookie, time::Duration};
use maud::{Html, html};
use serde::Deserialize;

use super::{
    session::{cookie_name, cookie_value, set_cookie},
    view::View,
};
use crate::{
    domain::{Edit, Id, Rating, Scale, quoted},
    http::{
        App, Error, Result,
        access::WriteKey,
        extract::{Form, Params},
    },
};

const RECEIPT: &str = "receipt";
const MOST_MARKS: usize = 20;

/// A user and their list before a rating, as hashes. It travels in a cookie, so no address can claim a rating.
#[derive(Default)]
pub struct Receipt(Vec<u32>);

fn mark(id: &str) -> u32 {
    crc32fast::hash(id.as_bytes())
}

impl Receipt {
    pub fn new<'a>(user: &'a Id, list: impl Iterator<Item = &'a Id>) -> Self {
        Self([user].into_iter().chain(list).map(|id| mark(id.as_str())).collect())
    }

    fn parse(text: &str) -> Self {
        Self(text.split('.').filter_map(|mark| mark.parse().ok()).take(MOST_MARKS).collect())
    }

    fn text(&self) -> String {
        Vec::from_iter(self.0.iter().map(u32::to_string)).join(".")
    }

    /// The receipt for this user, if the request has one.
    pub fn sent(app: &App, headers: &HeaderMap, user: &str) -> Option<Self> {
        Some(Self::parse(&cookie_value(app, RECEIPT, headers)?))
            .filter(|receipt| receipt.0.first() == Some(&mark(user)))
    }

    pub fn removal(app: &App) -> impl axum::response::IntoResponseParts + use<> {
        set_cookie(Cookie::build(cookie_name(app, RECEIPT)).removal())
    }

    pub fn place_of(&self, item: &Id) -> Option<usize> {
        self.0.iter().skip(1).position(|&listed| listed == mark(item.as_str()))
    }
}

/// What the buttons to rate send along.
pub struct Ballot {
    pub scale: Scale,
    pub view: View,
    pub receipt: Receipt,
    /// Whether the store has the user.
    pub is_known: bool,
}

impl Ballot {
    pub fn buttons(&self, item: &Id, name: &str) -> Html {
        // Each whole number of a short scale, or else five even steps.
        let choices: Vec<f64> = match (self.scale.low().ceil(), self.scale.high().floor()) {
            (low, high) if (3.0..=10.0).contains(&(high - low)) => (low as i32..=high as i32).map(f64::from).collect(),
            _ => [1.0, 2.0, 3.0, 4.0, 5.0].map(|stars| self.scale.to_rating(stars)).into(),
        };
        html! {
            form.choices method="post" action={"/dashboard/rate?" (self.view.query())} aria-label={"Rate " (name)} {
                input type="hidden" name="item" value=(item);
                input type="hidden" name="receipt" value=(self.receipt.text());
                input type="hidden" name="was_known" value=(self.is_known);
                @for rating in choices { button name="rating" value=(rating) title={"Rate it " (rating)} { (rating) } }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Vote {
    item: String,
    rating: f64,
    #[serde(default)]
    receipt: String,
    #[serde(default)]
    was_known: bool,
}

pub(super) async fn rate(
    WriteKey(caller): WriteKey,
    State(app): State<App>,
    Params(view): Params<View>,
    Form(vote): Form<Vote>,
) -> Result<impl IntoResponse> {
    let deleted = |code, who: &str, id: &Id| {
        Error::new(code, format!("the rating was not stored, since {who} {} has been deleted", quoted(id.as_str())))
    };
    // A rating creates what it names, and the page that sent it may be old.
    let (view, rating) = {
        let state = &app.service.read().engine.state;
        let view = view.tidied(state);
        let (user, item) = (Id::new(&view.user, app.limits())?, Id::new(&vote.item, app.limits())?);
        state.find_item(&item).ok_or_else(|| deleted("not_found", "item", &item))?;
        if vote.was_known && state.find_owner(&user).is_none() {
            return Err(deleted("not_found", "user", &user));
        }
        (view, Rating { user, item, value: state.scale.check(vote.rating)?, time: None })
    };
    if app.write(&caller, vec![Edit::Rate(rating.clone())]).await?.ignored > 0 {
        return Err(deleted("user_deleted", "user", &rating.user));
    }
    let receipt = Cookie::build((cookie_name(&app, RECEIPT), Receipt::parse(&vote.receipt).text()));
    Ok((set_cookie(receipt.max_age(Duration::seconds(30))), Redirect::to(&format!("{}#list", view.address()))))
}
