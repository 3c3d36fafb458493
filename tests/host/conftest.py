import pytest


@pytest.fixture
def write(tmp_path):
    def write(text, name="run.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write
