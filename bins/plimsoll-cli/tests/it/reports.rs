//! What the commands say is true.
