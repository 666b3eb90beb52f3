"""The fused back end for CUDA tensors: Triton kernels that interpret a program."""
