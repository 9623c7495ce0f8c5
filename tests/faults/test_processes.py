"""Forks, a real lack of memory, and long runs, each in a process of its own."""

import os
import sys

import pytest

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
measures_memory = pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ,
    reason="needs /proc and the ordinary allocator",
)


def assert_succeeds(process):
    assert process.returncode == 0, process.stderr


@needs_fork
def test_a_process_forked_during_or_after_threaded_fits_can_fit(run_script):
    script = """
        import os, signal, threading, traceback
        import numpy as np
        from every_call import CALLS, lasso, tuned
        from shrinkpath._core.blas_limit import default_thread_count
        from threadpoolctl import threadpool_limits

        threadpool_limits(2)
        with threadpool_limits():
            limit = default_thread_count()
        expected = {name: call() for name, call in CALLS.items()}

        def fit_in_a_child(names):
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                return
            signal.alarm(200)
            try:
                assert default_thread_count() == limit
                for name in names:
                    np.testing.assert_allclose(CALLS[name](), expected[name], atol=1e-6)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)

        fit_in_a_child(CALLS)

        inside, forked = threading.Event(), threading.Event()
        busy = ["moment folds", "folds", "image"]

        def score(*_, **__):
            inside.set()
            while not forked.is_set():
                for name in busy:
                    CALLS[name]()
            return 0.0

        threading.Thread(target=tuned, args=[lasso()], kwargs={"score": score}, daemon=True).start()
        assert inside.wait(200)
        for _ in range(5):
            fit_in_a_child(busy)
        os._exit(0)
    """
    assert_succeeds(run_script(script))


LEAVE_A_JOB_BEHIND = """
    import _thread, signal, time
    from shrinkpath._core.threads import interruptible

    def deaf(seconds):
        _thread.interrupt_main()
        time.sleep(seconds)
        print("finished")

    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def test_a_normal_exit_waits_for_a_library_that_ctrl_c_left_running(run_script):
    script = """
    try:
        interruptible(lambda: deaf(1), float("inf"))
    except KeyboardInterrupt:
        pass
    """
    process = run_script(LEAVE_A_JOB_BEHIND + script)
    assert (process.returncode, process.stdout) == (0, "finished\n")


def test_a_script_that_dies_of_ctrl_c_does_not_wait(run_script):
    process = run_script(LEAVE_A_JOB_BEHIND + "    interruptible(lambda: deaf(200), float('inf'))")
    assert process.stderr.endswith("KeyboardInterrupt\n") and not process.stdout


@measures_memory
def test_a_real_lack_of_memory_raises_and_the_process_goes_on(run_script):
    script = """
        import resource
        import numpy as np
        from scipy import sparse
        import shrinkpath as sp

        rng = np.random.default_rng(0)
        X, y, signal = rng.normal(size=(100, 20_000)), rng.normal(size=100), rng.normal(size=40_000)
        thin, grid = sparse.csc_array(X * (abs(X) > 2.5)), {"lambdas": [0.3, 0.2]}
        calls = [
            lambda: sp.lasso_path(X, y, **grid),
            lambda: sp.lasso_path(thin, y > 0, family="binomial", lambdas=[0.1]),
            lambda: sp.lasso_path(X, y, feature_groups=np.arange(20_000) // 2, **grid),
            lambda: sp.lars_path(X, y, max_steps=10),
            lambda: sp.ridge_path(X, y, **grid),
            lambda: sp.fused_lasso_path(signal, exact=True)[9],
            lambda: sp.fused_lasso(signal.reshape(200, 200), 0.1),
            lambda: sp.trend_filter(signal, 1e5),
        ]
        limits = resource.getrlimit(resource.RLIMIT_AS)
        for number, call in enumerate(calls):
            # This also lets BLAS take its buffers, since it ends the process if it cannot.
            expected, failures, found = call().coef, 0, None
            while found is None:
                with open("/proc/self/statm") as sizes:
                    used = int(sizes.read().split()[0]) * resource.getpagesize()
                room = int(2**19 * 1.5**failures)
                resource.setrlimit(resource.RLIMIT_AS, (used + room, limits[1]))
                try:
                    found = call().coef
                except MemoryError:
                    failures += 1
                resource.setrlimit(resource.RLIMIT_AS, limits)
            assert failures and np.array_equal(found, expected), number
    """
    # Large blocks are then always mapped afresh, and so count against the limit.
    assert_succeeds(run_script(script, MALLOC_MMAP_THRESHOLD_="65536", OPENBLAS_NUM_THREADS="1"))


@measures_memory
def test_ten_thousand_fits_do_not_grow_memory(run_script):
    script = """
        import gc, resource, sys, warnings
        from every_call import CALLS, TALL, Y_TALL
        import shrinkpath as sp

        def sizes_after(rounds):
            for _ in range(rounds):
                for call in CALLS.values():
                    call()
                for _ in range(1000 - len(CALLS)):
                    sp.lasso(TALL, Y_TALL, 0.5)
            gc.collect()
            with open("/proc/self/statm") as sizes:
                resident = int(sizes.read().split()[1]) * resource.getpagesize()
            return sys.getallocatedblocks(), resident

        warnings.simplefilter("ignore")
        before, after = sizes_after(2), sizes_after(10)
        assert after[0] - before[0] < 2000 and after[1] - before[1] < 2**21, (before, after)
    """
    assert_succeeds(run_script(script, MALLOC_ARENA_MAX="1", OPENBLAS_NUM_THREADS="1"))
