"""Job files, seeded log generators and benchmarks. Not installed."""
