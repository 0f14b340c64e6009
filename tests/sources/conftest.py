from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Writes a file in a fresh working folder and returns its relative name."""
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save
