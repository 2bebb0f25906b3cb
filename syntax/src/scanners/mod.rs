//! Languages that are only outlined. A scanner knows their structure, and never calls a text broken.

pub mod locks;
