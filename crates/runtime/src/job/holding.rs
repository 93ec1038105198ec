//! Holds back the entities that are newer than an input's completeness, and finds what stands in their place.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{JobError, Row, Scope, Version};
use plimsoll_store::Position;

use super::input::PAGE;
use crate::InputReader;

pub(super) type Overlay = BTreeMap<String, (Row, Version)>;

pub(super) struct Hold {
    /// The last version whose entities are let through.
    pub(super) horizon: Version,
    /// How many are held, of those that the job would read.
    pub(super) count: u64,
    /// The places of the earlier views that some held entity was last seen in, whichever partition it is in.
    pub(super) views: BTreeSet<usize>,
}

/// The input as an earlier job saw it.
struct Earlier {
    place: usize,
    reader: InputReader,
    horizon: Version,
    has_old_rules: bool,
}

impl InputReader {
    pub(super) fn holding(mut self, horizon: Version, scope: &Scope) -> Result<Self, JobError> {
        let (mut hold, name) = (
            Hold {
                horizon,
                count: 0,
                views: BTreeSet::new(),
            },
            self.name().to_owned(),
        );
        let mut earlier = Vec::new();
        for (place, view) in scope.sent.iter().enumerate().rev() {
            // Nothing stands from before this gate, since it has no verdict.
            let Some(reader) = self.whole_at(&view.inputs)? else {
                break;
            };
            let horizon = view
                .horizons
                .get(&name)
                .copied()
                .unwrap_or(reader.version());
            let has_old_rules = view.rules.get(&name) != scope.rules.get(&name);
            earlier.extend((horizon > Version(0)).then_some(Earlier {
                place,
                reader,
                horizon,
                has_old_rules,
            }));
        }
        if earlier.is_empty() {
            // The feed may not go back so far.
            hold.count = if horizon < self.version() {
                self.count_newer(horizon)?
            } else {
                0
            };
        }
        for version in (horizon.0 + 1..=self.version().0)
            .map(Version)
            .filter(|_| !earlier.is_empty())
        {
            let mut after = Some(Position::default());
            while let Some(position) = after {
                let page = self.store()?.changes(&name, version, position, PAGE)?;
                after = page.get(PAGE as usize - 1).map(|(position, _)| *position);
                let keys = Vec::from_iter(page.into_iter().map(|(_, change)| change.key));
                let found = self.store()?.locate(&name, self.version(), &keys)?;
                let latest = keys.into_iter().zip(found).filter_map(|(key, own)| {
                    Some((key, own.filter(|own| own.version == version)?))
                });
                let held = latest
                    .map(|(key, own)| (key, self.reaches(own.partition)))
                    .collect();
                self.find_standing(held, &earlier, &mut hold)?;
            }
        }
        self.hold = Some(hold);
        Ok(self)
    }

    fn count_newer(&self, horizon: Version) -> Result<u64, JobError> {
        let mut count = 0;
        for part in self.parts()? {
            let mut page = self.scan(part, None)?;
            while let Some(last) = page.last().map(|entity| entity.key.clone()) {
                count += page
                    .iter()
                    .filter(|entity| entity.version > horizon)
                    .count() as u64;
                page = self.scan(part, Some(last))?;
            }
        }
        Ok(count)
    }

    /// `held` has each key with whether it is in range now. What stands is from the newest job that did not hold it.
    fn find_standing(
        &mut self,
        mut held: Vec<(String, bool)>,
        earlier: &[Earlier],
        hold: &mut Hold,
    ) -> Result<(), JobError> {
        for Earlier {
            place,
            reader,
            horizon,
            has_old_rules,
        } in earlier
        {
            let keys = Vec::from_iter(held.iter().map(|(key, _)| key.clone()));
            let (found, mut rows) = (
                self.store()?.locate(self.name(), reader.version(), &keys)?,
                reader.get(&keys)?,
            );
            // Only the latest state has a verdict under today's rules.
            if *has_old_rules {
                self.withhold(&keys, &mut rows)?;
            }
            for (((key, is_in_range), location), row) in
                std::mem::take(&mut held).into_iter().zip(found).zip(rows)
            {
                let Some(location) = location.filter(|own| own.version <= *horizon) else {
                    held.push((key, is_in_range));
                    continue;
                };
                let row = row.filter(|_| self.reaches(location.partition));
                hold.views.insert(*place);
                hold.count += u64::from(is_in_range || row.is_some());
                self.overlay
                    .extend(row.map(|row| (key, (row, location.version))));
            }
        }
        hold.count += held.iter().filter(|(_, is_in_range)| *is_in_range).count() as u64;
        Ok(())
    }
}
