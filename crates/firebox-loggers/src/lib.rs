//! Loggers and logger collections for firebox.
