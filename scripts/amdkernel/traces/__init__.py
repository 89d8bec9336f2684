"""PyTorch profiler traces: read one, rank its operators, and find chains to fuse. It needs no PyTorch."""
