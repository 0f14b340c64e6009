"""Print the pins of a set of Maven artifacts and of all that they need.

python -m scripts.pin_jars org.apache.kafka:kafka_2.13:4.4.0 > stream_nb/localkafka/kafka.jars
"""

import os
import sys
import tempfile
from pathlib import Path

import jgo

from stream_nb.localkafka.java import sha256

# Kafka logs nothing without a binding. The "!" stops log4j's own list of versions
# from dragging kafka-clients back to an older release.
LOGGING = "org.apache.logging.log4j:log4j-slf4j-impl:2.25.4!"


def main(artifacts: list[str]) -> None:
    print(f"# python -m scripts.pin_jars {' '.join(artifacts)}")
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(scratch, "repository")
        os.environ["M2_REPO"] = str(repository)
        built = jgo.build("+".join([*artifacts, LOGGING]), cache_dir=Path(scratch, "built"))
        for name in sorted(jar.name for jar in built.all_jars):
            (jar,) = repository.rglob(name)
            *group, artifact, version, _ = jar.relative_to(repository).parts
            print(f"{sha256(jar)}  {'.'.join(group)}:{artifact}:{version}")


if __name__ == "__main__":
    main(sys.argv[1:])
