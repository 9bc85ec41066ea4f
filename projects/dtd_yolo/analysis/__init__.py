"""Model complexity, latency, memory use and benchmarks."""
