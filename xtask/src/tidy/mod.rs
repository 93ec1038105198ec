//! Tests of the repository itself: its layout, and the parts of its style that a program can see.

mod layout;
mod style;
