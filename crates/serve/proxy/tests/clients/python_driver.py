"""Works through a proxy in Python, and prints the hosts that are up. For each line of input it does so again.

Arguments: HOST PORT KEYSPACE, and for TLS and a login also CA_FILE USER PASSWORD_FILE.
"""

import ssl
import sys
from pathlib import Path

from cassandra import ConsistencyLevel, DriverException, InvalidRequest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable, Session
from cassandra.policies import ConstantReconnectionPolicy
from cassandra.query import BatchStatement, PreparedStatement, SimpleStatement

host, port, keyspace, *secrets = sys.argv[1:]


def connect(**options: object) -> Session:
    if secrets:
        ca, user, password = secrets
        options["ssl_context"] = ssl.create_default_context(cafile=ca)
        options["auth_provider"] = PlainTextAuthProvider(user, Path(password).read_text().strip())
    profile = ExecutionProfile(consistency_level=ConsistencyLevel.QUORUM, request_timeout=60)
    cluster = Cluster(
        [host],
        int(port),
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        connect_timeout=60,
        control_connection_timeout=60,
        max_schema_agreement_wait=60,
        reconnection_policy=ConstantReconnectionPolicy(1, max_attempts=None),
        reprepare_on_up=False,
        **options,
    )
    return cluster.connect(keyspace, wait_for_all_pools=True)


def work(session: Session, room: str) -> None:
    insert = session.prepare("INSERT INTO m (room, id, body) VALUES (?, ?, ?)")
    batch = BatchStatement()
    for number in range(25):
        batch.add(insert, (room, number, "x" * number))
    session.execute(batch)
    paged = SimpleStatement("SELECT id FROM m WHERE room = %s", fetch_size=10)
    assert [row.id for row in session.execute(paged, [room])] == list(range(25))

    large = "large " * 100_000
    session.execute(insert, (room, 99, large))
    select = session.prepare("SELECT body FROM m WHERE room = ? AND id = ?")
    assert session.execute(select, (room, 99)).one().body == large
    reads = [session.execute_async(select, (room, number % 25)) for number in range(200)]
    assert [len(read.result().one().body) for read in reads] == [number % 25 for number in range(200)]

    claim = "INSERT INTO m (room, id) VALUES (%s, 100) IF NOT EXISTS"
    assert [session.execute(claim, [room]).was_applied for _ in range(2)] == [True, False]
    try:
        session.execute("SELECT * FROM absent")
        raise AssertionError("a table that does not exist was read")
    except InvalidRequest:
        pass


def change_schema(session: Session) -> None:
    assert session.execute("CREATE TABLE python (k int PRIMARY KEY)").response_future.is_schema_agreed
    session.execute("INSERT INTO python (k) VALUES (1)")
    select = session.prepare("SELECT * FROM python WHERE k = ?")
    # The database forgets the statement, as it does at a restart.
    session.execute("ALTER TABLE python ADD v int")
    assert tuple(session.execute(select, [1]).one()) == (1, None)
    assert "v" in session.cluster.metadata.keyspaces[keyspace].tables["python"].columns


def write_and_read(session: Session, insert: PreparedStatement, select: PreparedStatement, body: str) -> None:
    for room in (f"python again {number}" for number in range(12)):
        session.execute(insert, (room, body))
        assert session.execute(select, [room]).one().python == body


def hosts(session: Session) -> str:
    known = session.cluster.metadata.all_hosts()
    return " ".join(sorted(str(each.endpoint) for each in known if each.is_up))


usual = connect()
assert (usual.cluster.protocol_version, usual.cluster.compression) == (5, True)
work(usual, "python")
change_schema(usual)
for version, compression in [(4, "lz4"), (4, "snappy"), (5, False)]:
    other = connect(protocol_version=version, compression=compression, schema_metadata_enabled=False)
    work(other, f"python {version} {compression}")
    other.cluster.shutdown()
write = usual.prepare("INSERT INTO m (room, id, body) VALUES (?, 0, ?)")
read = usual.prepare("SELECT body AS python FROM m WHERE room = ?")
print(hosts(usual), flush=True)
for line in sys.stdin:
    try:
        write_and_read(usual, write, read, line)
        print(hosts(usual), flush=True)
    except (DriverException, NoHostAvailable) as error:
        print(f"failed: {error!r}", flush=True)
usual.cluster.shutdown()
