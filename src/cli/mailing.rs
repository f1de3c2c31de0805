//! `tastemaker export --recommendations`: users' lists, as one CSV file.

use std::{collections::BTreeSet, num::NonZeroUsize, path::Path, sync::Arc};

use anyhow::{Context, ensure};
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::{Settings, print};
use crate::{
    dataset::AttributeValue,
    domain::{Id, Invalid, Limits, Time, WireId},
    engine::Engine,
    formats::CsvWriter,
    outcomes::ListId,
    recommend::{Condition, Exposure, List, Request, check_name},
    service::{Live, load_exposure},
    state::State,
    steering::{Asker, Parameters, Steered},
    store::Store,
};

#[derive(clap::Args)]
pub struct Mailing {
    /// Writes only recommendations.csv, with every user's top N items, as for a mailing
    #[arg(long, value_name = "N")]
    pub recommendations: Option<NonZeroUsize>,
    /// Makes those lists by a stored scenario, and adds each list's id and variant
    #[arg(long, value_name = "NAME", requires = "recommendations")]
    scenario: Option<String>,
    /// Only for users with this attribute, such as country:DE or age:18..30. May be repeated, as a list's `with`
    #[arg(long, value_name = "NAME:VALUE", requires = "recommendations")]
    segment: Vec<Condition>,
}

struct Lists<'a> {
    live: &'a Live,
    scenario: Option<WireId>,
    n: usize,
    limits: Limits,
    exposure: Arc<Exposure>,
}

impl Mailing {
    pub async fn write(&self, store: &Store, settings: &Settings, folder: &Path, n: usize) -> anyhow::Result<()> {
        let (live, exposure) = (Live::load(store, &settings.service()).await?, Arc::default());
        load_exposure(store, &exposure).await?;
        store.close().await;
        ensure!(live.version.is_some(), "the store has no model yet: run `tastemaker train` first");
        self.scenario.iter().try_for_each(|name| live.engine.steering.scenario(&Id::trusted(name)).map(drop))?;
        let users = segment(&live.engine.state, &self.segment)?;
        let limits = Limits { list_length: usize::MAX, ..settings.limits.clone() };
        let lists = Lists { live: &live, scenario: self.scenario.clone().map(WireId::Text), n, limits, exposure };
        let path = folder.join("recommendations.csv");
        lists.write(&users, folder, &path).with_context(|| format!("cannot write {}", path.display()))?;
        print(&format!("{}: lists for {} users", path.display(), users.len()))
    }
}

/// In order of id. A user needs one of the conditions on each attribute.
fn segment<'a>(state: &'a State, conditions: &[Condition]) -> anyhow::Result<Vec<&'a Id>> {
    let (mut names, mut users) = (BTreeSet::new(), Vec::new());
    for user in state.users() {
        let values = AttributeValue::all_of(&state.user(user).attributes.to_map());
        let holds = |condition: &Condition| values.iter().any(|value| condition.holds_for(value));
        let is_met = |condition: &Condition| conditions.iter().filter(|other| other.name == condition.name).any(holds);
        users.extend(conditions.iter().all(is_met).then(|| state.user_id(user)));
        names.extend(values.into_iter().map(|value| value.name));
    }
    for condition in conditions {
        check_name(&condition.name, "user", names.iter().map(|name| name.as_str())).context("--segment")?;
    }
    ensure!(conditions.is_empty() || !users.is_empty(), "no user is in this segment");
    users.sort_unstable();
    Ok(users)
}

impl Lists<'_> {
    /// With its id and its variant.
    fn of(&self, user: &Id, now: Time) -> Result<(List, [String; 2]), Invalid> {
        let engine @ Engine { state, steering, signer, .. } = &self.live.engine;
        let asked = Parameters { scenario: self.scenario.clone(), ..Parameters::default() };
        let asker = Asker { viewer: Some(user), is_token: false, limits: &self.limits };
        let Steered { request, scenario, assignment, .. } =
            steering.apply(state, asked, Request::top(self.n, user, now), asker)?;
        let list = engine.list(&Request {
            user: Some(user.clone()),
            n: self.n,
            explain: false,
            exposure: Some(self.exposure.clone()),
            ..request
        })?;
        let (assignment, variant) = assignment.unzip();
        let id = ListId {
            number: rand::random(),
            issued: now,
            model: self.live.version,
            scenario,
            assignment,
            is_first_page: true,
        };
        Ok((list, [signer.sign(&id, Some(user)), variant.unwrap_or_default()]))
    }

    /// The file appears only once it is whole.
    fn write(&self, users: &[&Id], folder: &Path, path: &Path) -> anyhow::Result<()> {
        std::fs::create_dir_all(folder)?;
        let header =
            ["user", "rank", "item", "title", "score", "predicted_rating", "basis", "recommendation", "variant"];
        let labelled = if self.scenario.is_some() { 2 } else { 0 };
        let mut out = CsvWriter::new(NamedTempFile::new_in(folder)?, &header[..7 + labelled])?;
        let (state, now) = (&self.live.engine.state, Time::now());
        for some in users.chunks(1024) {
            let lists: Result<Vec<_>, _> = some.par_iter().map(|user| self.of(user, now)).collect();
            for (user, (list, labels)) in some.iter().zip(lists?) {
                for (listed, rank) in list.items.into_iter().zip(1..) {
                    out.text(user.as_str())?.value(rank)?.text(state.item_id(listed.item).as_str())?;
                    out.text(state.title(listed.item).map_or("", |title| title))?;
                    out.value(listed.score)?.optional(listed.predicted_rating)?.value(list.basis.name())?;
                    labels[..labelled].iter().try_fold(&mut out, |out, label| out.text(label))?.end_row()?;
                }
            }
        }
        out.finish()?.persist(path)?;
        Ok(())
    }
}
