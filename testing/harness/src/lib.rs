//! Scratch projects and servers for Plimsoll's tests.
