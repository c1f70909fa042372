"""Uses the server on the given loopback port through redis-py, with its default settings."""

import sys

import redis


def commands(client: redis.Redis) -> None:
    assert client.ping()
    assert client.set(b"\xff\r\n", b"\x00\xfe", ex=1000)
    assert client.get(b"\xff\r\n") == b"\x00\xfe"
    assert client.get("absent") is None
    assert client.sadd("a", "x", "y") == 2
    assert client.sadd("b", "y", "z") == 2
    assert client.sinter("a", "b") == {b"y"}
    assert set(client.sscan_iter("a", count=1)) == {b"x", b"y"}
    assert set(client.scan_iter(count=1)) == {b"a", b"b", b"\xff\r\n"}
    assert client.info()["loading"] == 0
    assert client.config_get("databases") == {"databases": "16"}
    assert client.client_info()["db"] == 0
    assert "sadd" in client.command()
    try:
        client.get("a")
    except redis.ResponseError as error:
        assert "WRONGTYPE" in str(error)
    else:
        raise AssertionError("GET of a set succeeded")


def pipelines(client: redis.Redis) -> None:
    pipeline = client.pipeline()
    for number in range(500):
        pipeline.sadd("many", number).incr("counter")
    assert pipeline.execute() == [reply for number in range(500) for reply in (1, number + 1)]

    def double(guarded: redis.client.Pipeline) -> None:
        value = int(guarded.get("counter"))
        if value == 500:
            client.incr("counter")
        guarded.multi()
        guarded.set("counter", 2 * value)

    client.transaction(double, "counter")
    assert client.get("counter") == b"1002"

    # More than the sockets hold, all written before any reply is read.
    pipeline, text = client.pipeline(transaction=False), b"x" * 100_000
    for _ in range(300):
        pipeline.echo(text)
    assert pipeline.execute() == [text] * 300


def main() -> None:
    client = redis.Redis(host="127.0.0.1", port=int(sys.argv[1]))
    commands(client)
    pipelines(client)
    print("ok")


if __name__ == "__main__":
    main()
