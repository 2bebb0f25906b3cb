//! Tests against the installed git.

mod damage;
mod index;
mod refs;
mod repo;
