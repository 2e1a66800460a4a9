"""Many fits at once: by group, in windows, and for several responses."""
