"""One module per method: state the problem, call a kernel, build a result."""
