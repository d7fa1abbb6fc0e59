//! Request records from spans.
