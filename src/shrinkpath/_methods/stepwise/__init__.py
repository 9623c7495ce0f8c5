"""Methods that move the coefficients of the columns most correlated with the residual."""
