//! Finds out why a dashboard is empty.
