"""Sources: files, frames and streams to batches of typed columns."""
