//! History does not matter.
