//! The id of a list. It carries all that is needed later, and is signed for its user, so issuing one stores nothing.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::domain::{Id, Invalid, Time, quoted};

const SIGNATURE_BYTES: usize = 12;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListId {
    /// It comes first, so that no id starts with a sign that a spreadsheet would take for a formula.
    pub is_first_page: bool,
    /// Random. It tells the list from its user's others.
    pub number: i64,
    pub issued: Time,
    pub model: Option<i64>,
    pub scenario: Option<Id>,
    pub assignment: Option<Assignment>,
}

/// A variant of an experiment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Assignment {
    /// Tells the experiment from any earlier one of its name.
    pub run: i64,
    pub variant: u8,
}

impl ListId {
    /// Without checking its signature.
    pub fn read(text: &str) -> Option<Self> {
        postcard::from_bytes(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
    }

    /// Empty if there is none.
    pub fn scenario_name(&self) -> &str {
        self.scenario.as_ref().map_or("", Id::as_str)
    }
}

#[derive(Clone)]
pub struct Signer(Hmac<Sha256>);

impl Signer {
    pub fn new(key: &str) -> Self {
        Self(Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length"))
    }

    /// No id holds a line end.
    fn signature(&self, contents: &[u8], user: Option<&Id>) -> Hmac<Sha256> {
        self.0.clone().chain_update(user.map_or("", Id::as_str)).chain_update("\n").chain_update(contents)
    }

    /// Tells this store from others, and gives nothing of its key away.
    pub fn fingerprint(&self) -> u32 {
        crc32fast::hash(&self.0.clone().finalize().into_bytes())
    }

    /// A list for nobody in particular may be reported by anyone.
    pub fn sign(&self, list: &ListId, user: Option<&Id>) -> String {
        let mut bytes = postcard::to_vec(list).unwrap_or_default();
        bytes.extend_from_slice(&self.signature(&bytes, user).finalize().into_bytes()[..SIGNATURE_BYTES]);
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Refuses an id that this store did not issue, to nobody or to one of the user's `ids`.
    pub fn check<'a>(&self, text: &str, ids: impl Iterator<Item = &'a Id>) -> Result<ListId, Invalid> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let is_signed = bytes.split_last_chunk::<SIGNATURE_BYTES>().is_some_and(|(contents, signature)| {
            ids.map(Some)
                .chain([None])
                .any(|user| self.signature(contents, user).verify_truncated_left(signature).is_ok())
        });
        let refusal = || format!("recommendation {} is not the id of a list that this user was given", quoted(text));
        is_signed.then(|| ListId::read(text)).flatten().ok_or_else(|| Invalid::new("invalid_recommendation", refusal()))
    }
}
