"""Small models, and what else the tests of converted models share."""

import pytest
import torch
from torch import nn

from cachegemm._backends import cpu


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def perceptron():
    return nn.Sequential(nn.Linear(70, 40), nn.ReLU(), nn.Linear(40, 9, bias=False))


def tied():
    model = nn.Sequential(nn.Embedding(50, 64), nn.Linear(64, 64), nn.Linear(64, 50, bias=False))
    model[2].weight = model[0].weight
    return model


def is_converted(layer):
    return hasattr(layer, "packed")


def counted(model, *arguments, **keywords):
    """Return a call's result, and how many products cachegemm computed for it."""
    before = cpu.products()
    return model(*arguments, **keywords), cpu.products() - before
