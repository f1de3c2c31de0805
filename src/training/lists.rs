//! Trains the ranker's links, and chooses its penalty and mix on held-out rows.

use std::sync::Arc;

use super::{
    Effort, Settings,
    holdout::Holdout,
    mix::{search, trials},
};
use crate::{
    dataset::{Links, Sides},
    engine::Engine,
    models::{
        Progress, Ranker, Stopped,
        ranker::{
            Mix, Packed,
            links::{self, Linear},
        },
    },
};

/// Steps of progress that [`link`] takes. [`candidates`] and [`tune`] take twice as many.
pub const STEPS: usize = 3;

/// The linear model's penalty before validation: it grows with the counts that it is added to.
pub fn usual_penalty(settings: &Settings, activity: &Sides) -> f32 {
    let head: Vec<f32> = activity.items.rows.iter().take(1000).map(|row| row.len() as f32).collect();
    settings.ranker.penalty.0.unwrap_or(20.0 * (head.iter().sum::<f32>() / head.len().max(1) as f32).sqrt().max(1.0))
}

fn head(settings: &Settings) -> usize {
    if settings.effort == Effort::Fast { settings.ranker.head.min(2000) } else { settings.ranker.head }
}

/// Gives the ranker the links for its penalty and mix.
pub fn link(ranker: &mut Ranker, settings: &Settings, activity: &Sides, progress: &Progress) -> Result<(), Stopped> {
    let mix = ranker.mix;
    let linear = Linear::new(activity, head(settings));
    progress.step()?;
    let linear = linear.links(ranker.penalty)?;
    progress.step()?;
    let sequence = if mix.sequence > 0.0 { links::in_sequence(activity) } else { Links::default() };
    ranker.links = links::merged(
        activity,
        &[(&linear, mix.linear), (&sequence, mix.sequence), (&links::together(activity), mix.together)],
    );
    progress.step()
}

/// What validation chooses among.
pub struct Candidates {
    /// The links in sequence and together, then the linear ones for each penalty.
    sets: Vec<Links>,
    penalties: Vec<f32>,
}

pub fn candidates(settings: &Settings, activity: &Sides, progress: &Progress) -> Result<Candidates, Stopped> {
    let usual = usual_penalty(settings, activity);
    let factors: &[f32] = match settings.effort {
        _ if settings.ranker.penalty.0.is_some() => &[1.0],
        Effort::Fast => &[1.0],
        Effort::Normal => &[1.0, 0.4, 2.5],
        Effort::Thorough => &[1.0, 0.15, 0.4, 2.5, 6.0],
    };
    let (linear, penalties) = (Linear::new(activity, head(settings)), factors.iter().map(|factor| usual * factor));
    let mut sets = vec![links::in_sequence(activity), links::together(activity)];
    for penalty in penalties.clone() {
        progress.step()?;
        sets.push(linear.clone().links(penalty)?);
    }
    Ok(Candidates { sets, penalties: penalties.collect() })
}

/// Sets the penalty, the mix and the links of the engine's ranker.
pub fn tune(
    engine: &mut Engine,
    Candidates { sets, penalties }: Candidates,
    activity: &Sides,
    holdout: &Holdout,
    progress: &Progress,
) -> Result<(), Stopped> {
    let merged = |mix: &Mix, set: usize| {
        links::merged(activity, &[(&sets[set], mix.linear), (&sets[0], mix.sequence), (&sets[1], mix.together)])
    };
    Arc::make_mut(&mut engine.lists.ranker).links = merged(&Mix::START, 2);
    let packed: Vec<Packed> = sets.iter().map(Packed::new).collect();
    let parts = [&holdout.scattered.wanted, &holdout.newest.wanted].map(|wanted| trials(engine, &packed, wanted));
    progress.step()?;
    let (mix, set) = search(&parts, sets.len(), progress)?;
    tracing::debug!(?mix, ?penalties, chosen = penalties[set - 2], "tuned");
    let ranker = Arc::make_mut(&mut engine.lists.ranker);
    (ranker.links, ranker.mix, ranker.penalty) = (merged(&mix, set), mix, penalties[set - 2]);
    Ok(())
}
