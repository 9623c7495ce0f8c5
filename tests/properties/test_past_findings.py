"""Draws from later rounds that once failed, and that no simpler problem shows."""

from properties import test_ridge_properties as ridge
from properties import test_stepwise_properties as stepwise
from properties.draws import Draw


def test_the_lars_lasso_is_refined_on_a_polynomial_design():
    stepwise.test_lars(Draw("test_lars", 105, 121))


def test_ridge_is_certified_on_columns_fifteen_decades_apart():
    ridge.test_fits(Draw("test_fits", 106, 81))
