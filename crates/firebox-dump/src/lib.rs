//! A tensor dumper and comparator for firebox.
