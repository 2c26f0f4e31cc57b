import pytest

from support.manifests import GPU


@pytest.fixture
def model(model):
    """The namespace's own queue has a guarantee, and the queue `borrower` has none."""
    model.queue("team", guaranteed={"cpu": 4, GPU: 8})
    model.queue("borrower")
    return model
