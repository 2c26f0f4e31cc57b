import pytest

from model.cluster import Model


@pytest.fixture
def model():
    return Model()
