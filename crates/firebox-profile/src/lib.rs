//! A run profiler for firebox that reads and writes ETDump.
