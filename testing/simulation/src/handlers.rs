//! The two handlers that exist only in the simulation.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use plimsoll_contract::{Column, ColumnType, JobError, Outcome, Schema};
use plimsoll_cursor::{Cursor, encode};
use plimsoll_handler::{Description, Handler, JobContext};
use serde::{Deserialize, Serialize};

use crate::world::{ACCOUNTS, Defect, Event, World};

/// Small batches give the faults many writes to fall between.
const EVENTS_PER_WRITE: usize = 3;

/// The cursor of [`OrderFeed`]: how many events it has read.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct EventsRead(pub(crate) usize);

impl Cursor for EventsRead {
    const KIND: &str = "events_read";
}

/// A source that reads each event once, so an event that its cursor skips is lost for good.
pub(crate) struct OrderFeed {
    pub(crate) world: Arc<World>,
    pub(crate) account: usize,
}

impl Handler for OrderFeed {
    fn describe(&self) -> Description {
        Description::new().as_source().makes_table()
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let events = self.world.events()[self.account].clone();
        let EventsRead(already_read) = job.load_cursor()?.unwrap_or_default();
        let cursor = encode(&EventsRead(events.len()))?;

        let commit_cursor_early = format!(
            "UPDATE nodes SET cursor = '{cursor}' WHERE name = 'orders' AND account = '{}'",
            ACCOUNTS[self.account]
        );
        self.world
            .plant(Defect::CursorApart, &commit_cursor_early)
            .map_err(JobError::permanent)?;

        for batch in events[already_read..].chunks(EVENTS_PER_WRITE) {
            write_events(job, batch)?;
            if self.world.is_source_down.load(Ordering::SeqCst) {
                return Err(JobError::temporary("the source broke off"));
            }
        }
        let mut outcome = outcome_with_order_schema();
        outcome.cursor = Some(cursor);
        Ok(outcome)
    }
}

fn write_events(job: &JobContext, events: &[Event]) -> Result<(), JobError> {
    job.write(|output| {
        for Event { key, cells } in events {
            let row = cells
                .as_ref()
                .map(|cells| cells.iter().map(|cell| Some(cell.as_str())).collect());
            output.put(key.clone(), row)?;
        }
        Ok(())
    })
}

/// Keeps a copy of the orders that its gate lets through.
pub(crate) struct CopyOrders;

impl Handler for CopyOrders {
    fn describe(&self) -> Description {
        Description::new().reads("orders").makes_table()
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let mut orders = Vec::new();
        for page in job.input("orders")?.pages() {
            orders.extend(page?);
        }
        job.write(|output| {
            output.retain(|key| orders.iter().any(|order| order.key == key))?;
            for order in orders {
                output.put(order.key, Some(order.row))?;
            }
            Ok(())
        })?;
        Ok(outcome_with_order_schema())
    }
}

fn outcome_with_order_schema() -> Outcome {
    let columns = vec![
        Column::new("person", Some(ColumnType::Text)),
        Column::new("number", Some(ColumnType::Text)),
    ];
    let mut outcome = Outcome::default();
    outcome.schema = Some(Schema::new(None, columns));
    outcome
}
