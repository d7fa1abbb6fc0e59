//! Reports against the truth.
