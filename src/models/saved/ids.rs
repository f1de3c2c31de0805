//! The saved form of what both parts of a model hold: ids, attribute values and the scale.

use smol_str::{SmolStr, ToSmolStr};

use super::sections::{Section, Writer};
use crate::{
    dataset::{AttributeValue, Described, Register, Scalar, Vocabulary},
    domain::{Id, Scale},
};

const TEXT: u8 = 0;
const FLAG: u8 = 1;
const NUMBER: u8 = 2;
const BUCKET: u8 = 3;

impl Writer<'_> {
    pub fn scale(&mut self, scale: Scale) -> &mut Self {
        self.one("scale", [scale.low(), scale.high()])
    }

    pub fn ids(&mut self, ids: &Register) -> &mut Self {
        self.texts("ids", ids.iter().map(Id::as_str))
    }

    pub fn vocabulary(&mut self, Vocabulary { shared, edges }: &Vocabulary) -> &mut Self {
        let spelled = |value: &AttributeValue| match &value.value {
            Scalar::Text(text) => (TEXT, text.clone()),
            Scalar::Flag(flag) => (FLAG, flag.to_smolstr()),
            Scalar::Number(number) => (NUMBER, number.clone()),
            Scalar::Bucket(bucket) => (BUCKET, bucket.to_smolstr()),
        };
        let (types, texts): (Vec<u8>, Vec<SmolStr>) = shared.iter().map(spelled).unzip();
        self.texts("value_names", shared.iter().map(|value| value.name.as_str()))
            .texts("value_texts", texts.iter().map(SmolStr::as_str))
            .texts("bucketed_names", edges.keys().map(SmolStr::as_str))
            .array("value_types", &types)
            .rows("bucket_edges", &edges.values().cloned().collect())
    }

    pub fn described(&mut self, described: &Described) -> &mut Self {
        self.vocabulary(&described.vocabulary).rows("values", &described.values)
    }
}

impl Section<'_> {
    pub fn scale(&mut self) -> Option<Scale> {
        self.one("scale").and_then(|[low, high]: [f64; 2]| Scale::new(low, high).ok())
    }

    pub fn ids(&mut self) -> Option<Register> {
        let bytes = self.rows::<u8>("ids")?;
        let ids: Register = bytes.iter().map(|id| str::from_utf8(id).map(Id::trusted).ok()).collect::<Option<_>>()?;
        (ids.len() == bytes.len()).then_some(ids)
    }

    pub fn vocabulary(&mut self) -> Option<Vocabulary> {
        let mut texts = |name| self.texts(name, |text| SmolStr::from(text));
        let (names, texts, bucketed) = (texts("value_names")?, texts("value_texts")?, texts("bucketed_names")?);
        let value = |((name, text), kind): ((SmolStr, SmolStr), u8)| {
            let value = match kind {
                TEXT => Scalar::Text(text),
                FLAG => Scalar::Flag(text.parse().ok()?),
                NUMBER => Scalar::Number(text),
                BUCKET => Scalar::Bucket(text.parse().ok()?),
                _ => return None,
            };
            Some(AttributeValue { name, value })
        };
        Some(Vocabulary {
            shared: names.into_iter().zip(texts).zip(self.array("value_types")?).map(value).collect::<Option<_>>()?,
            edges: bucketed.into_iter().zip(self.rows("bucket_edges")?.iter().map(<[f64]>::to_vec)).collect(),
        })
    }

    pub fn described(&mut self) -> Option<Described> {
        Described { vocabulary: self.vocabulary()?, values: self.rows("values")? }.checked()
    }
}

impl Described {
    pub(super) fn checked(self) -> Option<Self> {
        self.values.entries().iter().all(|&place| (place as usize) < self.vocabulary.shared.len()).then_some(self)
    }
}
