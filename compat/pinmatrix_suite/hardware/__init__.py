"""GPUs, drivers, and what a CUDA build asks of them."""
