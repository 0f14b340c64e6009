"""Kafka's jars: fetched once, kept in the user's cache, and checked against pinned sums."""

import hashlib
import logging
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from stream_nb.errors import StreamNBError, require

log = logging.getLogger(__name__)

KAFKA_JARS = Path(__file__).with_name("kafka.jars")


@dataclass(frozen=True)
class _Jar:
    coordinate: str
    sha256: str
    path: Path

    def is_cached(self) -> bool:
        return self.path.is_file() and sha256(self.path) == self.sha256


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def classpath(pins: Path = KAFKA_JARS) -> str:
    """The class path for a file of `SHA-256 group:artifact:version` lines.

    Only jars that are missing from the cache, or damaged in it, need the network.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stream-nb", "jars")
    lines = [line.split() for line in pins.read_text().splitlines() if not line.startswith("#")]
    jars = [
        _Jar(coordinate, digest, cache.absolute() / f"{coordinate.replace(':', '-')}.jar")
        for digest, coordinate in lines
    ]
    if missing := [jar for jar in jars if not jar.is_cached()]:
        require("jgo.maven", "broker")
        log.info("fetching %d jars of Apache Kafka into %s; this happens once", len(missing), cache)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(_fetch, missing))
    return os.pathsep.join(str(jar.path) for jar in jars)


def _fetch(jar: _Jar) -> None:
    from jgo.maven import MavenContext

    group, artifact, version = jar.coordinate.split(":")
    try:
        jar.path.parent.mkdir(parents=True, exist_ok=True)
        # jgo writes in place, so a download that is cut short must not be in the cache yet.
        with tempfile.TemporaryDirectory(dir=jar.path.parent) as scratch:
            maven = MavenContext(repo_cache=Path(scratch), local_repos=[], timeout=60)
            fetched = maven.project(group, artifact).at_version(version).artifact().resolve()
            if sha256(fetched) != jar.sha256:
                raise StreamNBError(
                    f"the download of {jar.coordinate} does not have the pinned SHA-256 sum, "
                    "so it was thrown away: check your proxy or mirror"
                )
            fetched.replace(jar.path)
    except (OSError, RuntimeError) as error:
        raise StreamNBError(
            f"cannot fetch {jar.coordinate} into {jar.path.parent}, which the first start "
            f"must do; check the network and XDG_CACHE_HOME: {error}"
        ) from error
