//! Connections: the HTTP client, TLS and listeners.
