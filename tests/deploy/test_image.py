"""The Dockerfile's own steps, run with no engine: its folders move under a temporary one."""

import json
import os
import re
import shlex
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.programs import need_program

ROOT = Path(__file__).parents[2]
# In a mount namespace of its own, so that nothing outside the test turns read-only.
READ_ONLY = (
    'mount --bind "$PWD" "$PWD" && cd "$PWD" && mount -o remount,bind,ro / && '
    '{ ! mountpoint -q /tmp || mount -o remount,bind,ro /tmp; } && exec "$@"'
)


def build(root, python):
    """Follow the Dockerfile; return the environment, and each instruction's last argument."""
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ")
    text = re.sub(r"/opt/stream-nb|/usr/src/stream-nb|/data", rf"{root}\g<0>", text)
    variables, last = {"PATH": "/usr/bin:/bin"}, {}
    for word, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        last[word] = rest
        if word in ("ENV", "ARG"):
            pairs = shlex.split(rest.replace("$PATH", variables["PATH"]))
            variables.update(pair.split("=", 1) for pair in pairs)
        elif word == "COPY":
            *sources, target = rest.split()
            Path(target.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
            subprocess.run(["cp", "-r", *sources, target], cwd=ROOT, check=True)
        elif word == "RUN":
            step = rest.replace("python", python, 1)
            subprocess.run(step, shell=True, env=os.environ | variables, cwd=root, check=True)
    return variables, last


@pytest.mark.timeout(900)
def test_the_image_learns_unprivileged_and_read_only_without_compiling(bootstrap, name):
    python, unshare = Path(sys.executable).resolve(), need_program("unshare")
    for_anyone = all(path.stat().st_mode & stat.S_IXOTH for path in (python, *python.parents))
    if not for_anyone or subprocess.run([unshare, "--mount", "true"]).returncode:
        pytest.skip("this needs a Python that any user may run, and root to make mounts read-only")
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o755)
        variables, last = build(root, str(python))
        variables |= {"STREAM_NB_BOOTSTRAP": bootstrap, "STREAM_NB_NAME": name}
        user, group = last["USER"].split(":")
        confined = [unshare, "--mount", "sh", "-c", READ_ONLY, "sh", need_program("setpriv")]
        confined += [f"--reuid={user}", f"--regid={group}", "--clear-groups"]

        def run(*command, stdin=""):
            return subprocess.run(
                [*confined, *command], input=stdin, env=variables, cwd=last["WORKDIR"],
                capture_output=True, text=True,
            )  # fmt: skip

        def enter(*arguments, stdin=""):
            done = run(*json.loads(last["ENTRYPOINT"]), *arguments, stdin=stdin)
            assert done.returncode == 0, done.stderr
            assert "compiling" not in done.stderr
            return done.stdout

        assert run("test", "-w", "/tmp").returncode == 1
        enter("send", "-", stdin="红烧肉\tfood\n数据库\tIT\n")
        enter("send", "--unlabeled", "-", stdin="红烧鱼\n")
        enter(*json.loads(last["CMD"]), "--until-idle", "--http", "0")
        assert json.loads(enter("inspect", "--json"))["classes"] == {"IT": 1, "food": 1}
        assert "food" in enter("tail", "--from-start", "--until-idle")
        enter("retract", "--where", "label=IT", "--yes")
        joined = "--name", f"{name}-joined", "--until-idle", "--id", "text"
        enter(
            "join",
            *joined,
            "--unlabeled-topic",
            f"{name}.unlabeled",
            "--labels-topic",
            f"{name}.labeled",
        )
