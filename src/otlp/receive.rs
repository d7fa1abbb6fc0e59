//! Decoding of incoming OTLP requests.
