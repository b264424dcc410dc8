"""The GPU kernels, as source files. docs/design.md explains them."""
