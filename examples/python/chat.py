"""Writes two messages to a chat room, and reads the room back."""

import sys
from datetime import UTC, datetime

import grpc

from unskew.v1 import events_pb2, events_pb2_grpc, namespaces_pb2, namespaces_pb2_grpc


def create(channel: grpc.Channel) -> None:
    request = namespaces_pb2.CreateNamespaceRequest(name="chat", events={})
    try:
        namespaces_pb2_grpc.NamespacesStub(channel).Create(request, timeout=30)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.ALREADY_EXISTS:
            raise


def message(number: int, text: str) -> events_pb2.Event:
    time = datetime(2026, 1, 5, 9, number, tzinfo=UTC)
    return events_pb2.Event(series="python", time=time, id=f"m{number}", items={"text": text})


def main(address: str) -> None:
    with grpc.insecure_channel(address) as channel:
        create(channel)
        events = events_pb2_grpc.EventsStub(channel)
        messages = [message(1, "hello"), message(2, "hi, ada")]
        events.Write(events_pb2.WriteRequest(namespace="chat", events=messages), timeout=30)
        for page in events.Scan(events_pb2.ReadRequest(namespace="chat", series="python")):
            for event in page.events:
                print(event.time.ToJsonString(), event.id, event.items["text"])


if __name__ == "__main__":
    main(sys.argv[1])
