//! The checkpoint format and store of firebox.
