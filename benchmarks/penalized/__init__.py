"""The tasks, contestants and optimality check that the lasso-type subjects share."""
