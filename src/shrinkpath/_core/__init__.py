"""Bindings of the C kernels. They check nothing that the input layer has checked."""
