//! Fits the ranker's sources: all of it but the networks.

use foldhash::HashMap;

use super::{Effort, job::Job, standings::Standings};
use crate::{
    dataset::{Dataset, Seconds, Sides, Tables, seconds},
    domain::{Hides, Kind},
    models::{
        Ranker, Stopped,
        ranker::{
            Clock, SequenceModel, Steps, Transitions,
            baskets::{self, SESSION},
            links,
            sequence::SequenceFit,
        },
    },
};

/// Of progress.
pub const STEPS: usize = 4;
/// Users often come back to items if at least this share of the rows do, and this many.
const REPEAT_SHARE: f64 = 0.05;
const FEWEST_REPEATS: usize = 3;
/// An item's share of revisits is shrunk as if it had this many more typical visits.
const REVISIT_BELIEF: f32 = 10.0;

/// How many visits the sequence model learns from at normal effort.
const VISITS_PER_VECTOR: usize = 60;
const VISITS_LEARNED: std::ops::RangeInclusive<usize> = 1_200_000..=3_000_000;

/// Fits them once or twice. The second fit's sequence model goes on from the first's.
pub(super) struct Sources<'a> {
    job: &'a Job<'a>,
    sequence: Option<SequenceFit<'a>>,
}

impl<'a> Sources<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, sequence: None }
    }

    /// `data` is of the tables, which are the job's or a part of them.
    pub fn fit(&mut self, tables: &Tables, data: &Dataset) -> Result<Ranker, Stopped> {
        let (job, now) = (self.job, seconds(Some(self.job.now)));
        let standings = Standings::of(tables, now);
        let believed = (!standings.believes_all()).then(|| tables.filtered(|user, _, _| standings.is_believed(user)));
        let own_data = believed.as_ref().map(|tables| Dataset::new(tables, job.described.each_ref()));
        let (tables, activity) = (believed.as_ref().unwrap_or(tables), own_data.as_ref().unwrap_or(data).activity());
        let from_steps = || {
            let steps = Steps::new(tables);
            let (sequence, transitions) = match steps.have_order() {
                true => job.both(|| self.sequence(&steps), || Transitions::fit(&steps, tables.items.ids.len())),
                false => (Ok(SequenceModel::default()), Transitions::default()),
            };
            job.progress.step()?;
            Ok::<_, Stopped>((sequence?, transitions, revisits(&steps, activity)))
        };
        let link = || {
            let linear = links::linear(activity, head(job), penalty(job, activity))?;
            job.progress.step()?;
            let together = links::together(activity);
            job.progress.step().map(|()| (linear, together))
        };
        let (from_steps, linked) = job.both(from_steps, link);
        let ((sequence, transitions, revisits), (linear, together)) = (from_steps?, linked?);
        job.progress.step()?;
        let weights = tables.welcome().map(|(_, kind)| kind.weight);
        let total = tables.ratings.len() as f64 + weights.clone().map(f64::from).sum::<f64>();
        let rows = tables.ratings.len() + weights.clone().count();
        Ok(Ranker {
            items: tables.items.ids.clone().into(),
            item_vocabulary: data.items.vocabulary.clone(),
            user_vocabulary: data.users.vocabulary.clone(),
            segments: links::segments(activity, &data.users.values),
            sequence,
            // A row from the future must not stop the clock.
            clock: Clock::new(tables.activity().map(|(.., time)| time).filter(|&time| time <= now).collect()),
            typical_weight: if rows > 0 { (total / rows as f64).max(1e-6) as f32 } else { 1.0 },
            heaviest_weight: weights.reduce(f32::max).unwrap_or(1.0),
            revisits,
            repeats: often_repeated(tables, SESSION, |kind| kind.hides == Hides::Auto),
            baskets: baskets::fit(tables)?,
            linear,
            together,
            transitions,
            arrivals: standings.arrivals,
            ..Ranker::untrained(tables.scale)
        })
    }

    fn sequence(&mut self, steps: &Steps) -> Result<SequenceModel, Stopped> {
        let job = self.job;
        let is_first = self.sequence.is_none();
        let fit = self.sequence.get_or_insert_with(|| {
            let mut visits = vec![0.0; job.tables.items.ids.len()];
            job.tables.activity().for_each(|(_, item, _)| visits[item.get()] += 1.0);
            SequenceFit::new(steps, &visits, &job.described[1].values, job.seed.named("sequence"))
        });
        let usual = (VISITS_PER_VECTOR * fit.items()).clamp(*VISITS_LEARNED.start(), *VISITS_LEARNED.end());
        let (passes, most) = match job.settings.effort {
            Effort::Fast => (2, usual / 5),
            Effort::Normal => (5, usual),
            Effort::Thorough => (10, 5 * usual),
        };
        let (passes, most) = if is_first { (passes, most) } else { (passes / 2, most / 2) };
        fit.learn(steps, passes, most, job.progress)?;
        Ok(fit.model(steps))
    }
}

/// Of the interactions whose kinds `count`: whether many come back to an item after at least `pause`. The tables are sorted.
pub(super) fn often_repeated(tables: &Tables, pause: Seconds, count: impl Fn(Kind) -> bool) -> bool {
    let (mut firsts, mut user, mut rows, mut repeats) = (HashMap::default(), None, 0, 0);
    for (row, _) in tables.welcome().filter(|(_, kind)| count(*kind)) {
        if user.replace(row.user) != Some(row.user) {
            firsts = HashMap::default();
        }
        let is_repeat = firsts.get(&(row.item, row.kind)).is_some_and(|&first| row.time - first >= pause);
        firsts.entry((row.item, row.kind)).or_insert(row.time);
        (rows, repeats) = (rows + 1, repeats + usize::from(is_repeat));
    }
    repeats >= FEWEST_REPEATS && repeats as f64 >= REPEAT_SHARE * f64::from(rows)
}

fn revisits(steps: &Steps, activity: &Sides) -> Vec<f32> {
    let visits = steps.counts(activity.items.rows.len());
    let again = |item: usize| (visits[item] - activity.items.rows[item].len() as f32).max(0.0);
    let typical = (0..visits.len()).map(again).sum::<f32>() / steps.0.entries().len().max(1) as f32;
    let share = |item: usize| (again(item) + REVISIT_BELIEF * typical) / (visits[item] + REVISIT_BELIEF);
    (0..visits.len()).filter(|_| typical > 0.0).map(share).collect()
}

/// Of the linear model. It grows with the counts that it is added to.
fn penalty(job: &Job, activity: &Sides) -> f32 {
    let head: Vec<f32> = activity.items.rows.iter().take(1000).map(|row| row.len() as f32).collect();
    let typical = head.iter().sum::<f32>() / head.len().max(1) as f32;
    job.settings.ranker.penalty.0.unwrap_or(20.0 * typical.sqrt().max(1.0))
}

fn head(job: &Job) -> usize {
    let head = job.settings.ranker.head;
    if job.settings.effort == Effort::Fast { head.min(2000) } else { head }
}
