"""Newton and gradient iterations for a ridge penalty alone, which factor no large Hessian."""
