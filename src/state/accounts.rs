//! Which ids have been merged into which users.

use foldhash::HashMap;

use super::State;
use crate::domain::{Digest, Id, Merge};

#[derive(Default)]
pub(super) struct Accounts {
    /// By merged id: the user whom it stands for.
    owners: HashMap<Id, Id>,
    /// By those users, whom an erasure names only so.
    accounts: HashMap<Digest, Account>,
}

#[derive(Default)]
struct Account {
    merged: Vec<Id>,
    lot: Digest,
}

impl Accounts {
    pub fn merge(&mut self, Merge { from, into, lot }: &Merge) {
        let earlier = self.accounts.remove(&from.digest()).unwrap_or_default().merged;
        let account = self.accounts.entry(into.digest()).or_default();
        account.lot = *lot;
        for id in earlier.into_iter().chain([from.clone()]) {
            if self.owners.insert(id.clone(), into.clone()).as_ref() != Some(into) {
                account.merged.push(id);
            }
        }
    }

    pub fn erase(&mut self, user: Digest) {
        self.accounts
            .remove(&user)
            .iter()
            .flat_map(|account| &account.merged)
            .for_each(|id| _ = self.owners.remove(id));
    }
}

impl State {
    /// The user whom an id stands for: the one that it was merged into, or else itself.
    pub fn owner<'a>(&'a self, id: &'a Id) -> &'a Id {
        self.accounts.owners.get(id).unwrap_or(id)
    }

    /// The user's own id, then those that were merged into it.
    pub fn ids_of<'a>(&'a self, user: &'a Id) -> impl Iterator<Item = &'a Id> {
        let accounts = &self.accounts.accounts;
        let account = (!accounts.is_empty()).then(|| accounts.get(&user.digest())).flatten();
        [user].into_iter().chain(account.into_iter().flat_map(|account| &account.merged))
    }

    /// What the user's variants are drawn by.
    pub fn lot(&self, user: &Id) -> Digest {
        let own = user.digest();
        self.accounts.accounts.get(&own).map_or(own, |account| account.lot)
    }
}
