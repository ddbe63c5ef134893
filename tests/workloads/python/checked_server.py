"""A threaded server, and clients that check each of its answers. Any fault ends the process."""

import hashlib
import json
import os
import random
import socket
import socketserver
import threading
import time
import traceback
import zlib
from typing import Any

from commands import serve

CLIENTS = 3
ADDRESS = f"checked-{os.getpid()}.socket"

answers = [0] * CLIENTS
is_loaded = threading.Event()


def work(seed: int) -> str:
    """Objects of sizes on both sides of 512 bytes, some resized across it, and calls with no GIL."""
    chance = random.Random(seed)
    records = [{"id": number, "text": "x" * chance.randrange(700)} for number in range(20)]
    grown = bytearray()
    for record in records:
        grown += str(record["id"]).encode() * 30
    del grown[chance.randrange(100, 600) :]
    packed = zlib.compress(json.dumps(records).encode() + grown, 1)
    return hashlib.sha256(zlib.decompress(packed)).hexdigest()


EXPECTED = [work(seed) for seed in range(32)]


def die(*_: Any) -> None:
    traceback.print_exc()
    os._exit(1)


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        for line in self.rfile:
            self.wfile.write(f"{work(int(line))}\n".encode())


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def handle_error(self, request: Any, client_address: Any) -> None:
        die()


def client(number: int) -> None:
    while is_loaded.wait():
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
            connection.connect(ADDRESS)
            for seed in random.sample(range(len(EXPECTED)), 4):
                print(seed, file=stream, flush=True)
                assert stream.readline() == f"{EXPECTED[seed]}\n"
                answers[number] += 1


def start() -> None:
    threading.excepthook = die
    threading.Thread(target=Server(ADDRESS, Handler).serve_forever, daemon=True).start()
    for number in range(CLIENTS):
        threading.Thread(target=client, args=(number,), daemon=True).start()
    is_loaded.set()


def progress() -> None:
    """Returns once each client has had more answers."""
    for number, count in enumerate(list(answers)):
        while answers[number] < count + 5:
            time.sleep(0.001)


serve(globals())
os._exit(0)
