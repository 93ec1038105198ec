//! The section `notifications`.

use std::str::FromStr;

use plimsoll_contract::Parsed;
use plimsoll_invalidation::{Schedule, Zone};
use plimsoll_runtime::Project;
use serde::Deserialize;

use super::channels::{Channel, Email, Slack};

pub(crate) const SECTION: &str = "notifications";

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Settings {
    pub(super) console_url: Option<String>,
    daily_summary: Option<Parsed<Daily>>,
    timezone: Option<Parsed<Zone>>,
    email: Vec<Email>,
    slack: Vec<Slack>,
}

/// The hour and the minute, unless it is `never`.
#[derive(Clone, Copy)]
struct Daily(Option<(u8, u8)>);

impl FromStr for Daily {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .split_once(':')
            .and_then(|(hour, minute)| hour.parse().ok().zip(minute.parse().ok()))
        {
            time @ Some((..24, ..60)) => Ok(Self(time)),
            _ if text == "never" => Ok(Self(None)),
            _ => Err(format!(
                "`{text}` is no time of day; write one such as `08:00`, or `never`"
            )),
        }
    }
}

impl Settings {
    pub(super) fn of(project: &Project) -> Self {
        project.section(SECTION).cloned().unwrap_or_default()
    }

    pub(super) fn summaries(&self) -> Option<Schedule> {
        let (hour, minute) = self.daily_summary.map_or(Some((8, 0)), |own| own.0.0)?;
        Schedule::cron(
            &format!("{minute} {hour} * * *"),
            self.timezone.clone().map(|own| own.0).unwrap_or_default(),
        )
        .ok()
    }

    /// Each with its name. That is by its place, so that one whose address is mended gets what it has missed.
    pub(super) fn channels(&self) -> impl Iterator<Item = (String, &dyn Channel)> {
        let email = (1..)
            .zip(&self.email)
            .map(|(n, own): (u32, _)| (format!("email {n}"), own as &dyn Channel));
        email.chain(
            (1..)
                .zip(&self.slack)
                .map(|(n, own): (u32, _)| (format!("slack {n}"), own as &dyn Channel)),
        )
    }
}
