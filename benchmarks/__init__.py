"""Times and correct digits beside other tools. Run `uv run --group bench python -m benchmarks`."""
