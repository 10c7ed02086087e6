import pytest

from stream_cp.settings.tables import TableFormat
from stream_cp.tables.files import read_table


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file, and reads it with the given flags."""

    def save_and_read(content, **flags):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, TableFormat(**flags))

    return save_and_read
