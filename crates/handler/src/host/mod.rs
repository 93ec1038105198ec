//! For the *host*: the code that loads a project and runs its handlers, which is
//! `plimsoll-runtime`. The author of a handler needs nothing from here.
//!
//! | To | A host |
//! |---|---|
//! | Parse the project file | uses [`yaml`], and reads the registry's [`registrations`] |
//! | Make a handler | supplies [`SetupParts`], with its [`ProjectFiles`] |
//! | Wire the graph | turns each description into [`NodeTraits`] |
//! | Lint | implements [`ProjectView`], and calls [`review_project`] |
//! | Run a job | implements [`JobHost`], and opens a [`RunningJob`] with a [`Heartbeat`] |

mod heartbeat;
mod loading;
mod node_traits;
mod project_view;
mod registrations;
mod running_job;
pub mod yaml;

pub use heartbeat::Heartbeat;
pub(crate) use heartbeat::lock;
pub use loading::{ExpansionParts, ExtraNode, ProjectFiles, SetupParts};
pub use node_traits::{
    ExpectedRule, InputTraits, JobTraits, LogicTraits, NodeTraits, OutputTraits, RecordTraits,
    UniqueOption,
};
pub use project_view::ProjectView;
pub(crate) use registrations::QueryEngine;
pub use registrations::{
    Expander, Factory, Registrations, Releaser, SchemaFactory, Section, SectionReader,
    registrations,
};
pub use running_job::{JobHost, RunMode, RunningJob};

pub use crate::input::{PAGE_SIZE, next_position};
pub use crate::review::review_project;
