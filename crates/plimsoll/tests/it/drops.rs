//! Files of changes, as suppliers send them.
