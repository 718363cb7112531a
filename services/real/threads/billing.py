"""billing.py PORT: eight workers and one lock. `/deadlock` and `/loop` each keep it for ever."""

import socket
import sys
import threading

WORKERS = 8
ledger = threading.Lock()


def settle() -> None:
    with ledger:
        pass


def reconcile() -> None:
    balance = 1
    while balance != 0:
        balance = balance * 3 % 1001


def serve(request: bytes) -> None:
    if b"/deadlock" in request:
        with ledger:
            settle()
    elif b"/loop" in request:
        with ledger:
            reconcile()
    elif b"/health" not in request:
        settle()


def work(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as client:
            try:
                serve(client.recv(4096))
                client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\npaid")
            except OSError:
                continue


server = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=1024)
for _ in range(WORKERS):
    threading.Thread(target=work, args=[server]).start()
