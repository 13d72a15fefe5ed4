"""Pure array kernels: random variates and small matrices."""
