//! The saved form of the ranker.

use std::io::Read;

use super::{
    Unreadable, VERSION,
    sections::{self, Section, Writer},
};
use crate::models::{
    Packed, Ranker,
    ranker::{Arrivals, Clock, Network, Networks, SequenceModel, Transitions, sequence::ItemVectors},
};

pub fn write(bytes: &mut Vec<u8>, ranker: &Ranker) {
    let Ranker { transitions, sequence, clock, arrivals, networks, .. } = ranker;
    sections::write(bytes, "segments", VERSION, |section| {
        section.vocabulary(&ranker.user_vocabulary).rows("items", &ranker.segments);
    });
    sections::write(bytes, "sequence", VERSION, |section| {
        let ItemVectors { lines, units, biases } = &sequence.items;
        section.array("lines", lines).array("units", units).array("biases", biases);
        section.matrix("gates", &sequence.gates).matrix("values", &sequence.values).one("new_bias", sequence.new_bias);
    });
    sections::write(bytes, "networks", VERSION, |section| {
        write_network(section, "next", networks.next.as_ref());
        write_network(section, "lasting", networks.lasting.as_ref());
        section.one("longest_gap", networks.longest_gap);
    });
    sections::write(bytes, "arrivals", VERSION, |section| {
        section.one("origin", arrivals.origin).one("newest", arrivals.newest).array("shares", &arrivals.shares);
        section.one("allowance", arrivals.allowance).one("accounts", arrivals.accounts);
    });
    sections::write(bytes, "ranker", VERSION, |section| {
        section.scale(ranker.scale).ids(&ranker.items).vocabulary(&ranker.item_vocabulary);
        section
            .rows("linear", &ranker.linear.0)
            .rows("together", &ranker.together.0)
            .rows("baskets", &ranker.baskets.0);
        section.rows("transitions", &transitions.links).array("transition_units", &transitions.units);
        section
            .array("times", &clock.quantiles)
            .array("revisits", &ranker.revisits)
            .one("heaviest_weight", ranker.heaviest_weight);
        section.one("typical_weight", ranker.typical_weight).one("repeats", u8::from(ranker.repeats));
    });
}

pub fn read(source: &mut dyn Read) -> Result<Ranker, Unreadable> {
    let (user_vocabulary, segments) =
        sections::read(source, "segments", VERSION, |section| Some((section.vocabulary()?, section.rows("items")?)))?;
    let sequence = sections::read(source, "sequence", VERSION, |section| {
        Some(SequenceModel {
            index: Default::default(),
            items: ItemVectors {
                lines: section.array("lines")?,
                units: section.array("units")?,
                biases: section.array("biases")?,
            },
            gates: section.matrix("gates")?,
            values: section.matrix("values")?,
            new_bias: section.one("new_bias")?,
        })
    })?;
    let networks = sections::read(source, "networks", VERSION, |section| {
        let (next, lasting) = (read_network(section, "next")?, read_network(section, "lasting")?);
        Some(Networks { next, lasting, longest_gap: section.one("longest_gap")? })
    })?;
    let arrivals = sections::read(source, "arrivals", VERSION, |section| {
        Some(Arrivals {
            origin: section.one("origin")?,
            newest: section.one("newest")?,
            shares: section.array("shares")?,
            allowance: section.one("allowance")?,
            accounts: section.one("accounts")?,
        })
    })?;
    sections::read(source, "ranker", VERSION, |section| {
        Some(Ranker {
            scale: section.scale()?,
            items: section.ids()?.into(),
            item_vocabulary: section.vocabulary()?,
            linear: Packed(section.rows("linear")?),
            together: Packed(section.rows("together")?),
            baskets: Packed(section.rows("baskets")?),
            transitions: Transitions { links: section.rows("transitions")?, units: section.array("transition_units")? },
            clock: Clock { quantiles: section.array("times")? },
            revisits: section.array("revisits")?,
            heaviest_weight: section.one("heaviest_weight")?,
            typical_weight: section.one("typical_weight")?,
            repeats: section.one::<u8>("repeats")? != 0,
            user_vocabulary,
            segments,
            sequence,
            networks,
            arrivals,
        })
    })
}

const NETWORK: [&str; 3] = ["means", "scales", "weights"];

/// A missing network has empty arrays.
fn write_network(section: &mut Writer, name: &str, network: Option<&Network>) {
    let arrays = network.map(|network| [&network.means[..], &network.scales, &network.weights]).unwrap_or_default();
    NETWORK.into_iter().zip(arrays).for_each(|(part, numbers)| _ = section.array(&format!("{name}.{part}"), numbers));
}

fn read_network(section: &mut Section, name: &str) -> Option<Option<Network>> {
    let [means, scales, weights] = NETWORK.map(|part| section.array(&format!("{name}.{part}")));
    let network = Network { means: means?, scales: scales?, weights: weights? };
    Some((!network.weights.is_empty()).then_some(network))
}
