"""The code behind tools/compare and tools/width. docs/benchmarking.md gives the method."""
