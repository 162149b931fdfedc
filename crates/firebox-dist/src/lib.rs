//! Ranks and collectives for firebox.
