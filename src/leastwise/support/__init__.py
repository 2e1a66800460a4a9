"""What every layer uses: limits, wording, threads and distributions."""
