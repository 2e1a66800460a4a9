"""Files, frames and streams to batches of typed columns."""
