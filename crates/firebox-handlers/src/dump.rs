//! Steps a tensor dumper with the engine.
