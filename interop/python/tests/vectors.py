import json
from pathlib import Path

import pytest


def each(file, group):
    """Run a test once for each vector of a group in spec/vectors."""
    path = Path(__file__).parents[3] / "spec" / "vectors" / f"{file}.json"
    vectors = json.loads(path.read_text(encoding="utf-8"))[group]
    assert vectors
    return pytest.mark.parametrize("vector", vectors, ids=lambda vector: vector.get("name"))
