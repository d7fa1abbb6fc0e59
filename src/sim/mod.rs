//! Seeded model servers that know their true latencies.
