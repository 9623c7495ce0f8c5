"""The asv benchmarks: shrinkpath's time, peak memory and accuracy on every case of the race."""

from benchmarks.harness.suite import Suite, Unavailable
from benchmarks.subjects import all_suites


class _Benchmarks:
    suite: Suite
    param_names = ("problem",)
    timeout = 300

    def setup(self, case):
        ours = self.suite.contestants[0]
        try:
            self.task = self.suite.cases[case]()
        except Unavailable as reason:
            raise NotImplementedError(str(reason)) from None  # asv's signal to skip
        self.trial = ours.prepare(self.task)

    def time_run(self, case):
        self.trial.run()

    def peakmem_run(self, case):
        self.trial.run()

    def track_error(self, case):
        return float(self.suite.error(self.task, self.trial.read(self.trial.run())))

    track_error.unit = "error"


def _define(suite: Suite) -> None:
    name = suite.name.title().replace("-", "")
    fields = {"suite": suite, "params": [list(suite.cases)], "__module__": __name__}
    globals()[name] = type(name, (_Benchmarks,), fields)


for _suite in all_suites():
    _define(_suite)
