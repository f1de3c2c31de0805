//! Reruns the tables of both papers on the given data, beside the figures that they print.

use std::sync::Arc;

use super::{Experiment, Scores, thinned};
use crate::{
    dataset::Tables,
    domain::Attributes,
    math::Seed,
    models::{Auto, ModelName, Stopped},
    training::scoring::Split,
    training::{Settings, Solver},
};

/// A heading and rows of cells. The first row names the columns.
#[derive(Debug, serde::Serialize)]
pub struct Table {
    pub title: &'static str,
    pub rows: Vec<Vec<String>>,
}

const SHARES: [f64; 4] = [1.0, 0.8, 0.6, 0.5];
/// Tables 3 and 4 on MovieLens 10M: for K = 2, 5 and 7, and gAB, TG and the SVD, RMSE and MAE at each of `SHARES`.
const PRINTED: [[[(f64, f64); 4]; 3]; 3] = [
    [
        [(0.9043, 0.6654), (0.9108, 0.6767), (1.0451, 0.8082), (1.0976, 0.9139)],
        [(0.9148, 0.6711), (0.9157, 0.6771), (0.9189, 0.8912), (0.9218, 1.0993)],
        [(3.7313, 3.2422), (3.7612, 3.2904), (3.8104, 3.3862), (3.8539, 3.4192)],
    ],
    [
        [(0.9149, 0.6930), (0.9583, 0.7173), (1.1047, 0.9830), (1.1843, 1.0962)],
        [(0.9531, 0.7018), (0.9601, 0.7198), (1.1193, 1.1354), (1.2074, 1.1973)],
        [(3.8647, 3.2981), (3.9054, 3.3638), (3.9535, 3.3907), (4.0177, 3.4249)],
    ],
    [
        [(0.9364, 0.7205), (0.9984, 0.7539), (1.1659, 1.0503), (1.2051, 1.1985)],
        [(0.9861, 0.7415), (1.0037, 0.7562), (1.1983, 1.1073), (1.2739, 1.2198)],
        [(3.9638, 3.3073), (3.9837, 3.4082), (4.1905, 3.5692), (4.2747, 3.8471)],
    ],
];
/// Tables 8 and 9 on MovieLens 1M, in percent: precision at 3.5 and 4, then recall.
const PRINTED_LISTS: [[f64; 4]; 3] =
    [[71.58, 89.06, 36.09, 47.25], [48.01, 76.79, 26.18, 32.82], [18.24, 19.32, 7.85, 11.00]];
const NAMES: [&str; 3] = ["gab", "tg", "svd"];

pub struct Rerun<'a> {
    pub settings: &'a Settings,
    pub split: &'a Split,
}

fn cells<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).to_vec()
}

fn errors(scores: &Scores) -> String {
    format!("{:.4} / {:.4}", scores.accuracy.rmse, scores.accuracy.mae)
}

impl Rerun<'_> {
    pub fn tables(&self) -> Result<Vec<Table>, Stopped> {
        let [errors, lists] = self.factorization_tables()?;
        Ok(vec![errors, lists, self.side_data()?, self.tensor_variants()?])
    }

    /// Scores by model name, baselines included.
    fn run(
        &self,
        models: &[ModelName],
        change: impl FnOnce(&mut Settings, &mut Tables),
    ) -> Result<std::collections::BTreeMap<String, Scores>, Stopped> {
        let (mut settings, mut train) = (self.settings.clone(), self.split.train.clone());
        change(&mut settings, &mut train);
        let experiment =
            Experiment { settings: &settings, models, replay: None, svd: settings.solver == Solver::Paper };
        let outcome = experiment.run([Ok::<_, Stopped>(Split { train, test: self.split.test.clone() })])?;
        Ok(outcome.models.into_iter().chain(outcome.baselines).collect())
    }

    fn thin(&self, train: &mut Tables, share: f64) {
        *train = thinned(train, share, Seed::new(self.settings.seed));
    }

    fn factorization_tables(&self) -> Result<[Table; 2], Stopped> {
        let mut rows = vec![cells(["K", "Model", "All training rows", "80%", "60%", "50%"])];
        let mut lists = vec![cells(["Model", "Precision at 3.5", "Precision at 4", "Recall at 3.5", "Recall at 4"])];
        for (rank, printed) in [2, 5, 7].into_iter().zip(PRINTED) {
            let run = |&share: &f64| {
                self.run(&[ModelName::Gab, ModelName::Tg], |settings, train| {
                    (settings.solver, settings.paper.rank) = (Solver::Paper, rank);
                    self.thin(train, share);
                })
            };
            let runs = SHARES.iter().map(run).collect::<Result<Vec<_>, _>>()?;
            for (model, name) in NAMES.into_iter().enumerate() {
                let figures = runs
                    .iter()
                    .zip(printed[model])
                    .map(|(run, (rmse, mae))| format!("{} ({rmse:.4} / {mae:.4})", errors(&run[name])));
                rows.push([rank.to_string(), name.into()].into_iter().chain(figures).collect());
                if rank == 5 {
                    let at = &runs[0][name].thresholds;
                    let ours = [at[0].precision, at[1].precision, at[0].recall, at[1].recall]
                        .map(|share| share.map_or("none".into(), |share| format!("{:.1}", 100.0 * share)));
                    let figures =
                        ours.iter().zip(PRINTED_LISTS[model]).map(|(ours, printed)| format!("{ours} ({printed:.1})"));
                    lists.push([name.into()].into_iter().chain(figures).collect());
                }
            }
        }
        Ok([
            Table { title: "The paper solver, RMSE / MAE. In brackets, its Tables 3 and 4 on MovieLens 10M", rows },
            Table {
                title: "The paper solver at K = 5, in percent. In brackets, its Tables 8 and 9 on MovieLens 1M",
                rows: lists,
            },
        ])
    }

    fn side_data(&self) -> Result<Table, Stopped> {
        type Change = fn(&mut Settings, &mut Tables);
        fn without_attributes(_: &mut Settings, train: &mut Tables) {
            [&mut train.users, &mut train.items]
                .into_iter()
                .for_each(|entities| Arc::make_mut(entities).attributes.fill(Attributes::default()));
        }
        let variants: [(&str, Change); 7] = [
            ("Sampler", |_, _| {}),
            ("Sampler without attributes", without_attributes),
            ("Sampler without trust edges", |_, train| train.trust.clear()),
            ("Sampler without time", |settings, _| settings.sampler.time = false),
            ("Sampler without history", |settings, _| settings.sampler.history = false),
            ("Paper solver", |settings, _| settings.solver = Solver::Paper),
            ("Paper solver without attributes", |settings, train| {
                settings.solver = Solver::Paper;
                without_attributes(settings, train);
            }),
        ];
        let mut rows = vec![cells(["Run", "gab", "tg"])];
        for (name, change) in variants {
            let run = self.run(&[ModelName::Gab, ModelName::Tg], change)?;
            rows.push(vec![name.into(), errors(&run["gab"]), errors(&run["tg"])]);
        }
        Ok(Table { title: "What gAB and TG owe to each input, RMSE / MAE", rows })
    }

    fn tensor_variants(&self) -> Result<Table, Stopped> {
        use crate::models::tensor::{Settings as Tensor, Source};
        let full = self.settings.tensor.clone();
        let four = Tensor { fill: Auto(Some(0.0)), ..full.clone() };
        let three = Tensor { time_bins: 1, time_rank: 1, ..four.clone() };
        let columns = full.blocks * full.rank;
        let variants = [
            ("No context, no fill", Tensor { trust_axis: false, trust_rank: 1, ..three.clone() }, 1.0, ""),
            (
                "Tucker with trust (Table 3)",
                Tensor { blocks: 1, rank: columns, ..three.clone() },
                1.0,
                "0.8450 / 0.6511",
            ),
            ("CP with trust", Tensor { blocks: columns, rank: 1, trust_rank: 1, ..three.clone() }, 1.0, ""),
            ("CA-BTD-3: trust (Table 4)", three, 1.0, "0.8384 / 0.6228"),
            ("CA-BTD-4: trust and time (Table 4)", four, 1.0, "0.8028 / 0.5872"),
            (
                "MCA-BTD filled by slices (Table 5)",
                Tensor { fill_from: Source::Slices, ..full.clone() },
                1.0,
                "0.7861 / 0.5635",
            ),
            ("MCA-BTD (Table 6, 90%)", full.clone(), 1.0, "0.779 / 0.578"),
            ("MCA-BTD on 8/9 of the training rows (80%)", full.clone(), 8.0 / 9.0, "0.796 / 0.592"),
            ("MCA-BTD on 7/9 of the training rows (70%)", full, 7.0 / 9.0, "0.810 / 0.607"),
        ];
        let mut rows = vec![cells(["Variant", "Measured", "Mean and biases", "Printed, on Ciao"])];
        for (name, tensor, share, printed) in variants {
            let run = self.run(&[ModelName::McaBtd], |settings, train| {
                settings.tensor = tensor;
                self.thin(train, share);
            })?;
            rows.push(vec![name.into(), errors(&run["mca-btd"]), errors(&run["biases"]), printed.into()]);
        }
        Ok(Table { title: "MCA-BTD and its variants, RMSE / MAE", rows })
    }
}
