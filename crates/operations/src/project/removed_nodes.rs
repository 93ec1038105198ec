//! Handles the stored state of a node whose name has left the project file: the operations
//! behind `rename` and `drop`.

use crate::error::Result;
use crate::{Dropped, Workspace};

impl Workspace {
    /// Gives the stored state of the node `old` to the name `new`. This works both before and
    /// after the project file is edited.
    pub fn rename_node(&self, old: &str, new: &str) -> Result<()> {
        self.survey_stored_state()?.rename(old, new)
    }

    /// Removes the stored state of a node that has left the project file, and retracts its
    /// records. What the node has delivered to other systems stays there.
    pub fn drop_node(&self, name: &str) -> Result<Dropped> {
        self.survey_stored_state()?.drop_node(name)
    }
}
