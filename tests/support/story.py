"""Tests that are steps on one lab and cannot be taken back, such as upgrades."""

import functools
import inspect
from collections import defaultdict

import pytest

_STEPS_BY_FILE = defaultdict(list)


def step(function):
    """Makes a test that first takes the file's earlier steps, so that it passes alone and in any order.

    Each step is taken once on a lab. Its test reports the outcome that was recorded then.
    """
    steps = _STEPS_BY_FILE[function.__module__]
    steps.append(function)

    @functools.wraps(function)
    def test(request, step_failures):
        for each in steps[: steps.index(function) + 1]:
            if each not in step_failures:
                step_failures[each] = _failure_of(each, request)
            if failure := step_failures[each]:
                raise failure if each is function else AssertionError(f"{each.__name__} failed before it: {failure}")

    test.__signature__ = inspect.signature(test, follow_wrapped=False)
    return test


def _failure_of(function, request):
    try:
        function(*map(request.getfixturevalue, inspect.signature(function).parameters))
    except (Exception, pytest.fail.Exception) as failure:
        return failure
    return None
