"""BLAS is held to one thread while any caller works, and gets its threads back in whatever order they leave."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  loads the second BLAS
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import linbayes as lb
from linbayes.core import pool


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def three_threads():
    """Set so that no thread is left in control of the count."""
    if not blas_threads():
        pytest.skip("threadpoolctl cannot control this BLAS")
    original = threadpool_limits(3, "blas")
    with threadpool_limits(None):
        pass
    yield
    with original:
        pass


@pytest.fixture
def first():
    """A thread that stays alive between calls, as a server's does."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda function, *arguments: thread.submit(function, *arguments).result()


def test_the_first_caller_in_is_not_the_last_out(first):
    call = ExitStack()
    first(call.enter_context, pool.serial_blas())
    with pool.serial_blas():
        first(call.close)
        assert blas_threads() == {1}
    assert blas_threads() == {3}
    assert first(blas_threads) == {3}


def test_another_thread_can_set_a_limit_afterwards(first):
    call = ExitStack()
    first(call.enter_context, pool.serial_blas())
    first(call.close)
    with threadpool_limits(2, "blas"):
        assert blas_threads() == {2}
    with pool.serial_blas():
        assert blas_threads() == {1}


def test_the_user_s_own_limit_is_kept():
    with threadpool_limits(2, "blas"):
        with pool.serial_blas(), pool.serial_blas():
            assert blas_threads() == {1}
        assert blas_threads() == {2}
    assert blas_threads() == {3}


def test_another_library_s_passing_limit_is_not_restored(first):
    other = ExitStack()
    first(lambda: other.enter_context(threadpool_limits(1, "blas")))
    with pool.serial_blas():
        first(other.close)
    assert blas_threads() == {3}


def test_overlapping_predictions():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    model = lb.BayesianLinearRegression().fit(X, X[:, 0] + X[::-1, 1])
    with ThreadPoolExecutor(4) as server:
        list(server.map(lambda _: model.predict(X, return_std=True), range(200)))
        assert blas_threads() == {3}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_another_thread_s_call(first):
    call = ExitStack()
    first(call.enter_context, pool.serial_blas())
    if (child := os.fork()) == 0:
        try:
            with pool.serial_blas():
                pass
            os._exit(blas_threads() != {3})
        finally:
            os._exit(2)
    first(call.close)
    assert os.waitpid(child, 0)[1] == 0


class PerThreadBlas:
    """Behaves as MKL does under threadpoolctl 3.8, which calls MKL_Set_Num_Threads_Local."""

    user_api = "blas"
    prefix = "libmkl_rt"
    filepath = "libmkl_rt.so"

    def __init__(self):
        self.local = threading.local()

    @property
    def num_threads(self):
        return getattr(self.local, "count", 8)

    def set_num_threads(self, count):
        self.local.count = count

    def info(self, **_):
        return {"user_api": self.user_api, "num_threads": self.num_threads}


@pytest.fixture
def mkl(monkeypatch):
    library = PerThreadBlas()
    controller = ThreadpoolController().select(filepath=[])
    controller.lib_controllers.append(library)
    monkeypatch.setattr(pool, "ThreadpoolController", lambda: controller)
    monkeypatch.setenv("LINBAYES_THREADS", "2")
    pool._blas_libraries.cache_clear()
    pool._executor.cache_clear()
    yield library
    pool._blas_libraries.cache_clear()
    pool._executor.cache_clear()


def test_a_count_that_belongs_to_each_thread(first, mkl):
    call = ExitStack()
    first(call.enter_context, pool.serial_blas())
    with pool.serial_blas():
        assert mkl.num_threads == 1
        assert list(pool.in_parallel(lambda _: mkl.num_threads, range(4))) == [1] * 4
        first(call.close)
    assert mkl.num_threads == 8
    assert first(lambda: mkl.num_threads) == 8
