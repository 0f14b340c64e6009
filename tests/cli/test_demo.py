"""The demo, from a package that is installed outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import psutil
import pytest

from stream_nb.localkafka import find_java
from tests.support.commands import stream_nb
from tests.support.pages import ROOT


def run(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.timeout(600)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_runs_the_demo_and_leaves_nothing(origin, tmp_path):
    source, scratch = tmp_path / "source", tmp_path / "scratch"
    shutil.copytree(ROOT / "stream_nb", source / "stream_nb")
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", cwd=source)
        package = next(source.glob("dist/*.whl")).as_uri()
    else:
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for step in ["init"], ["add", "."], [*identity, "commit", "-m", "Test"]:
            run("git", *step, cwd=source)
        package = f"git+file://localhost{source}"  # older pips insist on a host
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pins = "-c", ROOT / "scripts/constraints.txt"
    run(
        "env/bin/pip",
        "install",
        "--no-compile",
        *pins,
        f"stream-nb[broker] @ {package}",
        cwd=tmp_path,
    )
    assert list(tmp_path.glob("env/lib/*/site-packages/stream_nb/py.typed"))

    scratch.mkdir()
    variables = {"TMPDIR": str(scratch), "JAVA_HOME": str(find_java().resolve().parents[1])}
    shown = run(tmp_path / "env/bin/stream-nb", "demo", cwd=scratch, env=os.environ | variables)
    for word, label in ("红烧排骨", "food"), ("database server", "IT"), ("ภาษา", r"\(unknown\)"):
        assert re.search(rf"^{word} +{label}", shown, re.MULTILINE)
    assert len(set(re.findall(r"[0-9a-f]{64}", shown))) == 1
    assert not list(scratch.iterdir())
    lines = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert not [line for line in lines if str(scratch) in line]


def test_the_demo_keeps_back_some_of_a_users_own_records(tmp_path):
    rows = [f"{n},{'low' if n < 50 else 'high'}\n" for n in range(100)]
    (tmp_path / "sizes.csv").write_text("size,label\n" + "".join(rows))
    shown = stream_nb("demo", "sizes.csv", "--number", "size", cwd=tmp_path).stdout
    assert "Sending 90 labeled records" in shown
    assert sorted(re.findall(r" (low|high) ", shown)) == ["high"] * 5 + ["low"] * 5
