import pytest

from gnnxbench.models import MODELS
from gnnxbench.models.training import train


@pytest.fixture
def train_on(tmp_path):
    """Train a model on a dataset as the harness does, in a cache of the test's own."""

    def train_on(dataset, spec, **changes):
        architecture = MODELS.create(spec, dataset.model_options[spec.partition(":")[0]])
        given = {
            key: getattr(dataset, key)
            for key in ("train", "val", "test", "classes", "digest", "imbalanced")
        }
        given |= {"seed": 0, "cache": tmp_path, "quick": False, "device": "cpu"}
        return train(architecture, dataset.data, **given | changes)

    return train_on
