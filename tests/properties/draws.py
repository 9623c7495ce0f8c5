"""The one source of random problems. It remembers what it hands out, to see that none changes."""

import zlib

import numpy as np
from glm_cases import simulate
from lasso_cases import DESIGNS, response
from properties import forms

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 65, 127, 130, 257, 515]
TAME = ["gaussian", "duplicates", "negated", "dummies", "binary", "heavy tails", "counts"]


class Draw:
    def __init__(self, test, round_number, case):
        self.rng = np.random.default_rng([zlib.crc32(test.encode()), round_number, case])
        self._handed_out = []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def some(self, **options):
        """About a third of these options."""
        return {name: value for name, value in options.items() if self.chance(0.3)}

    def size(self, least=1, most=65):
        """Mostly at or beside a multiple of a vector's length."""
        return self.pick(*(size for size in SIZES if least <= size <= most))

    def scale(self, decades, size=None):
        return 10.0 ** (self.rng.integers(-decades, decades + 1, size) * self.chance(0.3))

    def design(self, n, p, kinds=tuple(DESIGNS)):
        X = DESIGNS[self.pick(*kinds)](self.rng, n, p)
        X = X[np.arange(n) % len(X)][:, np.arange(p) % X.shape[1]]
        if self.chance(0.15):
            X[:, self.rng.integers(p)] = self.pick(0, 1, 0.1)
        if self.chance(0.15):
            X = X[np.arange(n) // 2]
        return X.astype(np.float32).astype(float) if self.chance(0.15) else X

    def regression(self, n, p, family="gaussian", kinds=tuple(DESIGNS), decades=8):
        """X and y, whose columns may be far from zero and on scales far apart."""
        X = self.design(n, p, kinds)
        y = response(self.rng, X)
        if family == "gaussian":
            y = (y * self.chance(0.97) + self.pick(0, 0, 1, 1e4)) * self.scale(decades)
        else:
            eta = self.pick(0, 1, 1, 4) * (y - y.mean()) / (y.std() or 1)
            y = simulate(self.rng, family, eta.clip(-8, 8), self.pick(2, 3, 4)) * 1.0
        return (X + self.pick(0, 0, 0, 0, 1, 1e3)) * self.scale(decades, p), y

    def signal(self, n):
        t = np.linspace(0, 1, n)
        y = self.pick(0 * t, t, t > 0.4, abs(t - 0.3), np.sin(9 * t), t**3)
        y = y + self.pick(0, 1e-3, 0.3, 3) * self.rng.standard_t(self.pick(1, 30), n)
        return (self.pick(y, y, np.round(2 * y)) + self.pick(0, 0, 1e3)) * self.scale(8)

    def weights(self, n, decades=3, positive=1):
        """Counts, or weights up to this many decades from 1. The first few are not zero."""
        uneven = 10 ** self.rng.uniform(-decades, decades, n)
        w = self.pick(uneven, self.rng.uniform(0.5, 2, n), self.rng.integers(1, 4, n) * 1.0)
        w[positive:] *= self.rng.random(n)[positive:] > self.pick(0, 0, 0.3)
        return w

    def basic_options(self, n, positive=1):
        weights = self.weights(n, positive=positive)
        return self.some(standardize=False, fit_intercept=False, sample_weight=weights)

    def penalty_factor(self, p, least=0.0):
        return self.rng.choice([least, 0.01, 0.5, 1, 1, 1, 30, np.inf], p)

    def grid(self):
        ratio = self.some(lambda_min_ratio=self.pick(0.5, 1e-2, 1e-6))
        return {"n_lambdas": self.pick(1, 2, 5, 12), **ratio}

    def array(self, values):
        """The same numbers, in any dtype that holds them and in any layout."""
        values = np.array(values, dtype=float)
        values = values.astype(self.pick(float, self.pick(*forms.exact_dtypes(values))))
        return self._hand_out(self.pick(*forms.LAYOUTS)(values))

    def matrix(self, values, frames=True):
        """The same, or as a sparse matrix or a data frame."""
        if self.chance(0.6):
            return self.array(values)
        return self._hand_out(self.pick(*forms.SPARSE, *forms.FRAMES * frames)(values.copy()))

    def options(self, options):
        """These options, with each array in some other form."""
        is_array = np.ndarray.__instancecheck__
        return {name: self.array(v) if is_array(v) else v for name, v in options.items()}

    def _hand_out(self, value):
        self._handed_out.append((value, forms.state(value)))
        return value

    def assert_untouched(self):
        for value, before in self._handed_out:
            np.testing.assert_equal(forms.state(value), before)
