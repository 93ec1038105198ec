//! Missing and repeated keys.
