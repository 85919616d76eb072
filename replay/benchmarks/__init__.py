"""Side-by-side benchmarks: run each as `python -m replay.benchmarks.NAME`."""
