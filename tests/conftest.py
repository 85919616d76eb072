import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("STREAMML_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not DATA.is_dir():
        pytest.skip("the public data sets are not present")
    return DATA
