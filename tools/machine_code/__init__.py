"""Counts what CUDA kernels' machine code does. It needs no GPU, and says nothing of their speed."""
