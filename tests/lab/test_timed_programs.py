"""Whole programs are timed only while they give the figures of a plain `python`."""

import pytest

from bench.programs import BARE, OURS, PEER, compare

LOSSES = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]  # of a model that goes on training from run to run


def runs(**others):
    figures = dict.fromkeys((PEER, OURS, BARE), LOSSES) | others
    return {side: iter([(1.0, x) for x in own]).__next__ for side, own in figures.items()}


def test_a_figure_may_change_from_run_to_run():
    assert compare("training", runs(), 5, 1e-9)["ratio"] == "1.00"


@pytest.mark.parametrize(("side", "run"), [(OURS, 0), (OURS, 5), (BARE, 3)])
def test_a_wrong_figure_in_any_run_fails(side, run):
    wrong = [2.0 if at == run else x for at, x in enumerate(LOSSES)]
    with pytest.raises(AssertionError, match=f"gives 2.0, and its peer {LOSSES[run]}"):
        compare("training", runs(**{side: wrong}), 5, 1e-9)
