"""Find, check and measure a machine's GPUs and its ROCm."""
