//! One OTLP request to one backend.
