//! Windows of an incremental source, in any order.
