"""Both ends of a gRPC service whose messages are plain bytes: `serve|call|linger ADDRESS`."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc


def echo(request: bytes, _: grpc.ServicerContext) -> bytes:
    return request


def fail(code: bytes, context: grpc.ServicerContext) -> None:
    context.abort(grpc.StatusCode[code.decode()], "secret")


def watch(_: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
    while context.is_active():
        yield b"tick"
        time.sleep(0.1)


def serve(address: str) -> None:
    methods = {
        "Echo": grpc.unary_unary_rpc_method_handler(echo),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Watch": grpc.unary_stream_rpc_method_handler(watch),
    }
    handler = grpc.method_handlers_generic_handler("shop.Cart", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(address)
    server.start()
    print("ready", flush=True)
    sys.stdin.read()


def call(address: str) -> None:
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    ticks = channel.unary_stream("/shop.Cart/Watch")(b"")
    echoes = channel.unary_unary("/shop.Cart/Echo")
    for body in [b"small"] * 3 + [b"x" * 500_000]:
        batch = [echoes.future(body) for _ in range(50 if len(body) < 100 else 2)]
        assert all(reply.result() == body for reply in batch)
    for code in ["NOT_FOUND"] * 3 + ["INTERNAL"] * 2:
        failure = channel.unary_unary("/shop.Cart/Fail").future(code.encode())
        assert failure.code().name == code
    for _ in range(20):
        next(ticks)
    ticks.cancel()
    echoes(b"after the cancellation")


def linger(address: str) -> None:
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    echoes = channel.unary_unary("/shop.Cart/Echo")
    echoes(b"before")
    print("connected", flush=True)
    sys.stdin.readline()
    for _ in range(20):
        echoes(b"after")
    for _ in range(5):
        channel.unary_unary("/shop.Cart/Fail").future(b"INTERNAL").code()
    print("done", flush=True)


{"serve": serve, "call": call, "linger": linger}[sys.argv[1]](sys.argv[2])
