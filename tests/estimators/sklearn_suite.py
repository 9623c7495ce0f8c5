"""Run the installed scikit-learn's tests of its linear models on our estimators.

    python tests/estimators/sklearn_suite.py [pytest's options]

Every test runs. Those in `REWORDED` and `UNWARNED` are excused one expectation, and must pass the
rest. Those in `SET_ASIDE` count as skipped only if they fail in the way that their reason says.
The lists are for scikit-learn 1.9 and 1.10.
"""

import os
import re
import sys
from collections import Counter
from contextlib import nullcontext
from typing import NamedTuple

import pytest
from sklearn import linear_model

from shrinkpath import estimators
from shrinkpath.estimators._base import LinearModel

MODULES = ["coordinate_descent", "sparse_coordinate_descent", "ridge", "least_angle", "common"]

# The error must be raised, and be of the same type, but its words are our own.
REWORDED = {
    "test_cv_estimators_reject_params_with_no_routing_enabled",
    "test_enet_nonfinite_params",
    "test_lassocv_alphas_validation",
    "test_lassolarsic_noise_variance",
    "test_ridge_individual_penalties",
    "test_ridgecv_alphas_validation",
}

# A warning about one of scikit-learn's solvers is not expected. The numbers are still checked.
UNWARNED = {
    "test_lasso_lars_vs_lasso_cd_ill_conditioned2",
    "test_regularization_limits_ridge_gcv",
    "test_ridge_fit_intercept_sparse_sag",
}


class Reason(NamedTuple):
    text: str
    symptom: str  # a pattern for the failing statement or its error
    tests: str


SET_ASIDE = [
    Reason(
        "float32: our results are float64",
        r"\.dtype ==",
        "test_dtype_match test_dtype_match_cholesky test_enet_float_precision "
        "test_lars_dtype_match",
    ),
    Reason(
        "warm_start: it saves no iterations here",
        r"assert 1 > ",
        "test_warm_start_convergence test_warm_start_convergence_with_regularizer_decrement",
    ),
    Reason("jitter: ties need no noise here", r"> 0\.1", "test_lars_with_jitter"),
    Reason(
        "internals: the name, iterations or array API tag of a solver",
        r"solver_ ==|n_iter_|_parameter_constraints",
        "test_n_iter test_ridge_array_api_support_tag test_ridge_regression",
    ),
    Reason(
        "internals: a warning that its solver does not converge",
        "DID NOT WARN",
        "test_enet_coordinate_descent_raises_convergence test_enet_coordinate_descent_sparse "
        "test_lasso_alpha_warning test_lbfgs_solver_error test_sparse_input_convergence_warning "
        "test_sparse_enet_coordinate_descent",
    ),
    Reason(
        "internals: a precomputed Gram matrix, which we do not read",
        "DID NOT|calls > 0",
        "test_elasticnet_precompute_incorrect_gram test_lassoCV_does_not_set_precompute "
        "test_overridden_gram_matrix",
    ),
    Reason(
        "internals: X is overwritten, which we never do",
        "array_equal|not_equal",
        "test_enet_copy_X_False_check_input_False test_lasso_lars_copyX_behaviour "
        "test_lasso_lars_fit_copyX_behaviour",
    ),
    Reason(
        "internals: it refuses an input that we solve",
        "DID NOT RAISE",
        "test_check_input_false test_enet_l1_ratio test_ridge_fit_intercept_sparse_error "
        "test_raises_value_error_if_sample_weights_greater_than_1d test_ridge_positive_error_test "
        "test_ridgecv_alphas_zero",
    ),
    Reason(
        "internals: the error of its own unconverged fit is expected",
        r"clf1\.coef_",
        "test_1d_multioutput_enet_and_multitask_enet_cv "
        "test_1d_multioutput_lasso_and_multitask_lasso_cv",
    ),
    Reason(
        "internals: dual_gap_ to 7 digits, where ours is a bound",
        "dual_gap_",
        "test_lasso_dual_gap",
    ),
    Reason(
        "internals: folds of one row have no R², so it takes the first alpha and we the best",
        r"ridgecv\.alpha_ == gs",
        "test_ridgecv_sample_weight",
    ),
    Reason(
        "internals: its placeholder grid for a constant y, where every alpha fits alike",
        r"model\.alphas_",
        "test_uniform_targets",
    ),
]


class Swap:
    """A pytest plugin, which also counts the outcomes of the tests that fit one of ours."""

    def __init__(self):
        self.outcomes, self.fitted_ours = Counter(), False

    def pytest_configure(self):
        for name in estimators.__all__:
            if hasattr(linear_model, name):
                setattr(linear_model, name, getattr(estimators, name))

    @pytest.fixture(autouse=True)
    def watch_and_excuse(self, request, monkeypatch):
        read, raises = LinearModel._read, pytest.raises

        def watched_read(*args, **checks):
            self.fitted_ours = True
            return read(*args, **checks)

        self.fitted_ours = False
        monkeypatch.setattr(LinearModel, "_read", watched_read)
        if request.node.originalname in REWORDED:
            monkeypatch.setattr(pytest, "raises", lambda kind, match: raises(kind))
        if request.node.originalname in UNWARNED:
            monkeypatch.setattr(pytest, "warns", lambda kind, match: nullcontext())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if call.when != "call":
            return report
        reason = reason_for(item, call.excinfo) if report.failed and call.excinfo else None
        if reason:
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, reason)
            self.outcomes[f"set aside, {reason}"] += 1
        elif self.fitted_ours or report.failed:
            self.outcomes["skipped by scikit-learn" if report.skipped else report.outcome] += 1
        return report

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("tests of shrinkpath's estimators")
        for outcome, count in sorted(self.outcomes.items()):
            terminalreporter.line(f"{count:5} {outcome}")


def reason_for(item, failure):
    frames = [frame for frame in failure.traceback if frame.path == item.path]
    evidence = f"{frames[-1].statement if frames else ''} {failure.value}"
    for reason in SET_ASIDE:
        if item.originalname in reason.tests.split() and re.search(reason.symptom, evidence):
            return reason.text
    return None


if __name__ == "__main__":
    modules = [f"sklearn.linear_model.tests.test_{name}" for name in MODULES]
    # Without this project's settings, which make every warning an error.
    options = ["-q", "-c", os.devnull, "-p", "no:cacheprovider", "--disable-warnings"]
    sys.exit(pytest.main([*options, *sys.argv[1:], "--pyargs", *modules], plugins=[Swap()]))
