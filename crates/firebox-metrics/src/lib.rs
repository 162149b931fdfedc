//! Exact, mergeable metrics for firebox.
