"""Makes a skewed table of chat messages in Cassandra, and sends a crowd to read it.

Run it against the database, and then against `unskew proxy`, to see the difference.
It needs `pip install cassandra-driver`. Its load is heavy, so keep it away from production.
"""

import argparse
import random
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from cassandra import DriverException
from cassandra.cluster import Cluster, NoHostAvailable, Session
from cassandra.protocol import ErrorMessage

FIRST_MILLISECOND = 1_767_225_600_000
QUIET_ROOMS = [f"room-{number}" for number in range(30)]
# Written last, so that a load that was cut short is done again.
LAST_ROOM = QUIET_ROOMS[-1]


@dataclass
class Readers:
    """Callers that repeat one read, and what came of it."""

    title: str
    callers: int
    pause_seconds: float
    rooms: list[str]
    query: str
    latencies: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def crowd(callers: int) -> list[Readers]:
    newest = "SELECT * FROM messages WHERE room = ? LIMIT"
    return [
        Readers("hot: lobby", callers, 0.2, ["lobby"], "SELECT count(*) FROM messages WHERE room = ?"),
        Readers("wide: archive", 1, 1, ["archive"], f"{newest} 2000"),
        Readers("tombstones: purged", 1, 1, ["purged"], f"{newest} 10"),
        Readers("the other rooms", 1, 0.02, QUIET_ROOMS, f"{newest} 10"),
    ]


def create(session: Session, keyspace: str) -> None:
    name = '"' + keyspace.replace('"', '""') + '"'
    replication = "{'class': 'NetworkTopologyStrategy', 'replication_factor': 1}"
    session.execute(f"CREATE KEYSPACE IF NOT EXISTS {name} WITH replication = {replication}", timeout=60)
    session.execute(f"USE {name}")
    columns = "room text, sent timestamp, body text, PRIMARY KEY (room, sent)"
    order = "CLUSTERING ORDER BY (sent DESC)"
    session.execute(f"CREATE TABLE IF NOT EXISTS messages ({columns}) WITH {order}", timeout=60)


def load(session: Session) -> None:
    if session.execute("SELECT room FROM messages WHERE room = %s LIMIT 1", [LAST_ROOM]).one():
        return
    print("Loading the table.", file=sys.stderr)
    write = session.prepare("UPDATE messages SET body = 'hello' WHERE room = ? AND sent IN ?")
    delete = session.prepare("DELETE FROM messages WHERE room = ? AND sent IN ?")
    for statement, room, seconds in [
        (write, "lobby", range(8_000)),
        (write, "archive", range(60_000)),
        (write, "purged", range(20)),
        (delete, "purged", range(20, 105_020)),
        *((write, room, range(10)) for room in QUIET_ROOMS),
    ]:
        for start in range(0, len(seconds), 1_000):
            times = [FIRST_MILLISECOND + 1_000 * second for second in seconds[start : start + 1_000]]
            session.execute(statement, (room, times))


def read(session: Session, everyone: list[Readers], seconds: float) -> None:
    statements = {readers.query: session.prepare(readers.query) for readers in everyone}
    end = time.monotonic() + seconds

    def call(readers: Readers) -> None:
        while True:
            start = time.monotonic()
            try:
                session.execute(statements[readers.query], [random.choice(readers.rooms)], timeout=30)
                readers.latencies.append(time.monotonic() - start)
            except (DriverException, ErrorMessage, NoHostAvailable) as error:
                readers.errors.append(type(error).__name__)
            if time.monotonic() >= end:
                return
            time.sleep(readers.pause_seconds * random.uniform(0.5, 1.5))

    callers = [readers for readers in reversed(everyone) for _ in range(readers.callers)]
    with ThreadPoolExecutor(len(callers)) as pool:
        try:
            list(pool.map(call, callers))
        finally:
            end = 0


def report(everyone: list[Readers]) -> None:
    print(f"{'':18}  {'callers':>7}  {'answered':>8}  {'median':>9}  failed")
    for readers in everyone:
        median = f"{statistics.median(readers.latencies) * 1_000:.0f} ms" if readers.latencies else "-"
        failed = ", ".join(f"{count} {name}" for name, count in Counter(readers.errors).items()) or "0"
        print(f"{readers.title:18}  {readers.callers:7}  {len(readers.latencies):8}  {median:>9}  {failed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="HOST:PORT of the database or of the proxy")
    parser.add_argument("--keyspace", default="crowd", help="made if it is missing (default: crowd)")
    parser.add_argument("--callers", type=int, default=200, help="of the hot partition (default: 200)")
    parser.add_argument("--seconds", type=float, default=10, help="how long the crowd reads (default: 10)")
    arguments = parser.parse_args()
    address = urlsplit(f"//{arguments.address}")
    everyone = crowd(arguments.callers)
    try:
        with Cluster([address.hostname], port=address.port or 9042) as cluster:
            session = cluster.connect()
            create(session, arguments.keyspace)
            load(session)
            read(session, everyone, arguments.seconds)
    except (DriverException, ErrorMessage, NoHostAvailable, ValueError) as error:
        sys.exit(f"error: {arguments.address}: {error}")
    report(everyone)


if __name__ == "__main__":
    main()
