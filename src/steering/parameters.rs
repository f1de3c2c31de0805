//! The parameters of a list, as a query, a body, a scenario or a variant gives them, and their check.

use std::str::FromStr;

use jiff::{SignedDuration, SpanRelativeTo};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    domain::{Id, Invalid, Kinds, Limits, Time, WireId, WireTime, quoted},
    recommend::{Filter, RankBy, Repeats, Request, Sales},
};

const USUAL_LENGTH: usize = 10;
const USUAL_RISING_WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Declares a struct with the parameters of every list, then some of its own. Serde cannot flatten one struct into
/// another and still name the field that is wrong.
macro_rules! with_parameters {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        $crate::steering::with_parameters!(@ $(#[$meta])* $name { $($own)* }
            options {
                /// A stored set of parameters, to which those of the request add.
                scenario: $crate::domain::WireId,
                /// How many items, 10 unless given. If that many qualify, that many come back.
                #[param(minimum = 1)]
                #[schema(minimum = 1)]
                n: usize,
                /// How many to pass over, for paging.
                offset: usize,
                /// Rank only these.
                candidates: Vec<$crate::domain::WireId>,
                /// Attributes to include with each item, or `true` for all.
                attributes: $crate::steering::Wanted,
                /// Keep what the user has rated, bought or dismissed.
                include_seen: bool,
                repeats: $crate::recommend::Repeats,
                rank_by: $crate::recommend::RankBy,
                /// Whose predicted ratings to use.
                model: $crate::models::ModelName,
                /// Ranks by the distinct users in this long before `at`, such as `7d` or `12h`.
                window: String,
                /// Counts only interactions of this kind.
                kind: String,
                /// Ranks by growth over the window before, which is a week unless given.
                rising: bool,
                /// The share of places for items that have had few impressions.
                #[param(minimum = 0, maximum = 1)]
                #[schema(minimum = 0, maximum = 1)]
                explore: f64,
                /// The time to answer for. Left out, it is now.
                at: $crate::domain::WireTime,
                /// Give the reasons for each item.
                explain: bool,
                /// Count the answer as shown.
                record: bool,
            }
            lists {
                /// `name:value` or `name:low..high`. An item needs one of those on each attribute.
                with: String,
                /// An item must match none of these.
                without: String,
                /// `name:count`: the most items that may share a value of the attribute, over all pages.
                max_per: String,
                /// Items to leave out.
                exclude: $crate::domain::WireId,
                /// What goes with these items leads, and they are left out.
                basket: $crate::domain::WireId,
                /// `name:value*3` triples the odds of what matches, and `*0.2` buries it. `item:ID` names one item.
                boost: $crate::steering::Boosting,
                /// These items come first, if they are eligible.
                pin: $crate::steering::Pinning,
            }
        );
    };
    (@ $(#[$meta:meta])* $name:ident { $($own:tt)* }
        options { $($(#[$option_meta:meta])* $option:ident: $option_type:ty,)* }
        lists { $($(#[$list_meta:meta])* $list:ident: $list_type:ty,)* }
    ) => {
        #[derive(serde::Deserialize, utoipa::IntoParams, utoipa::ToSchema)]
        $(#[$meta])*
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            $($(#[$option_meta])* #[serde(skip_serializing_if = "Option::is_none")] pub $option: Option<$option_type>,)*
            $($(#[$list_meta])* #[serde(default, skip_serializing_if = "Vec::is_empty")] #[param(required = false)] pub $list: Vec<$list_type>,)*
            $($own)*
        }

        impl $name {
            /// Moves the parameters of every list out, and puts them over `base`: a value replaces, and a list adds.
            pub fn laid_over(&mut self, base: $crate::steering::Parameters) -> $crate::steering::Parameters {
                $crate::steering::Parameters {
                    $($option: self.$option.take().or(base.$option),)*
                    $($list: base.$list.into_iter().chain(std::mem::take(&mut self.$list)).collect(),)*
                }
            }
        }
    };
}
pub(crate) use with_parameters;

with_parameters!(
    /// The parameters of a list.
    #[derive(Debug, Clone, Default, PartialEq, Serialize)]
    #[schema(example = json!({"n": 8, "repeats": "never"}))]
    Parameters {}
);

/// All attributes, or those named.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "true, false or a list of names")]
pub enum Wanted {
    All(bool),
    One(String),
    Named(Vec<String>),
}

/// `name:value*factor`, or the same with the times between which it holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"name:value*factor, or an object of "with", "factor", "from" and "until""#
)]
pub enum Boosting {
    Always(String),
    Campaign {
        with: String,
        factor: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        from: Option<WireTime>,
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<WireTime>,
    },
}

/// An item, or the same with the times between which it is pinned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = r#"an id, or an object of "item", "from" and "until""#)]
pub enum Pinning {
    Always(WireId),
    Campaign {
        item: WireId,
        #[serde(skip_serializing_if = "Option::is_none")]
        from: Option<WireTime>,
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<WireTime>,
    },
}

/// Which boosts and pins hold.
#[derive(Debug, Clone, Copy)]
pub enum Campaigns {
    At(Time),
    All,
}

impl Campaigns {
    fn include(self, from: &Option<WireTime>, until: &Option<WireTime>) -> Result<bool, Invalid> {
        let check = |end: &Option<WireTime>, open| end.as_ref().map_or(Ok(Time(open)), WireTime::check);
        let times = check(from, i64::MIN)?..check(until, i64::MAX)?;
        if times.is_empty() {
            return Err(wrong("from must be before until"));
        }
        Ok(if let Self::At(time) = self { times.contains(&time) } else { true })
    }
}

pub(super) fn wrong(message: impl Into<String>) -> Invalid {
    Invalid::new("invalid_parameter", message)
}

/// Checks each of a parameter's values, of which there may be `limits.candidates`.
pub fn each<T, Checked>(
    limits: &Limits,
    parameter: &str,
    given: &[T],
    check: impl Fn(&T) -> Result<Checked, Invalid>,
) -> Result<Vec<Checked>, Invalid> {
    if given.len() > limits.candidates {
        Limits::check(&format!("ids in {parameter}"), given.len(), "candidates", limits.candidates)?;
    }
    given.iter().map(|value| check(value).map_err(|error| error.at(parameter))).collect()
}

pub fn length(limits: &Limits, n: Option<usize>, usual: usize) -> Result<usize, Invalid> {
    let n = n.unwrap_or(usual.min(limits.list_length));
    if n == 0 {
        return Err(wrong("n must be at least 1"));
    }
    Limits::check("entries (n)", n, "list_length", limits.list_length).map(|()| n)
}

fn parsed<T: FromStr<Err = Invalid>>(parameter: &str, texts: &[String]) -> Result<Vec<T>, Invalid> {
    texts.iter().map(|text| text.parse().map_err(|error: Invalid| error.at(parameter))).collect()
}

fn window(text: &str) -> Result<SignedDuration, Invalid> {
    let length = text.parse().and_then(|span: jiff::Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let refusal = || wrong(format!("window {} is not a length of time such as 30m, 12h, 7d or 4w", quoted(text)));
    length.ok().filter(|length| length.as_secs() > 0).ok_or_else(refusal)
}

impl Parameters {
    pub fn time(&self) -> Result<Option<Time>, Invalid> {
        self.at.as_ref().map(|at| at.check().map_err(|error| error.at("at"))).transpose()
    }

    /// Names, where `true` stands for all.
    pub fn wanted_attributes(&self) -> Vec<&str> {
        let names = match &self.attributes {
            None | Some(Wanted::All(false)) => Vec::new(),
            Some(Wanted::All(true)) => vec!["true"],
            Some(Wanted::One(name)) => vec![name.as_str()],
            Some(Wanted::Named(names)) => names.iter().map(String::as_str).collect(),
        };
        names.into_iter().filter(|name| *name != "false").collect()
    }

    pub(super) fn counts_sales(&self) -> bool {
        self.window.is_some() || self.kind.is_some() || self.rising == Some(true)
    }

    /// A request for nobody in particular.
    pub fn request(&self, limits: &Limits, kinds: &Kinds, campaigns: Campaigns) -> Result<Request, Invalid> {
        let terms = self.with.len() + self.without.len() + self.max_per.len() + self.boost.len();
        Limits::check("filters", terms, "filters", limits.filters)?;
        let ids = |parameter, given: &[WireId]| each(limits, parameter, given, |id| id.check(limits));
        let boosts = each(limits, "boost", &self.boost, |boost| match boost {
            Boosting::Always(text) => text.parse().map(Some),
            Boosting::Campaign { with, factor, from, until } => {
                Ok(campaigns.include(from, until)?.then_some(format!("{with}*{factor}").parse()?))
            }
        })?;
        let pins = each(limits, "pin", &self.pin, |pin| match pin {
            Pinning::Always(item) => item.check(limits).map(Some),
            Pinning::Campaign { item, from, until } => {
                Ok(campaigns.include(from, until)?.then_some(item.check(limits)?))
            }
        })?;
        let (explore, at) = (self.explore.unwrap_or(0.0), self.time()?);
        (0.0..=1.0).contains(&explore).ok_or_else(|| wrong(format!("explore {explore} is not a share from 0 to 1")))?;
        if self.include_seen == Some(true) && self.repeats == Some(Repeats::Never) {
            return Err(wrong("repeats=never leaves out what include_seen keeps: give only one"));
        }
        Ok(Request {
            filter: Filter {
                with: parsed("with", &self.with)?,
                also_with: Vec::new(),
                without: parsed("without", &self.without)?,
                caps: parsed("max_per", &self.max_per)?,
                exclude: ids("exclude", &self.exclude)?,
                candidates: self.candidates.as_ref().map(|given| ids("candidates", given)).transpose()?,
            },
            basket: ids("basket", &self.basket)?,
            boosts: boosts.into_iter().flatten().collect(),
            pins: pins.into_iter().flatten().collect::<Vec<Id>>(),
            sales: self.counts_sales().then(|| self.sales(kinds, at)).transpose()?,
            explore,
            rank_by: self.rank_by.unwrap_or_default(),
            model: self.model.unwrap_or_default(),
            include_seen: self.include_seen.unwrap_or_default(),
            repeats: self.repeats.unwrap_or_default(),
            n: length(limits, self.n, USUAL_LENGTH)?,
            offset: self.offset.unwrap_or(0),
            explain: self.explain.unwrap_or_default(),
            now: at.unwrap_or_else(Time::now),
            ..Request::default()
        })
    }

    fn sales(&self, kinds: &Kinds, until: Option<Time>) -> Result<Sales, Invalid> {
        if self.rank_by.is_some_and(|by| by != RankBy::Popularity) {
            return Err(wrong("window, kind and rising rank by popularity, so they do not go with another rank_by"));
        }
        let rising = self.rising.unwrap_or_default();
        Ok(Sales {
            window: self.window.as_deref().map(window).transpose()?.or(rising.then_some(USUAL_RISING_WINDOW)),
            kind: self.kind.as_deref().map(|kind| kinds.check(kind)).transpose()?,
            rising,
            until,
        })
    }
}
