"""The real binary as a child process, and what it has stored."""

import os
import signal
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

PATIENCE_S = 60
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
# Base offset, length, leader epoch, magic, CRC, attributes, last offset, two times, producer id.
BATCH_HEAD = struct.Struct(">qiibIhiqqq")
LENGTH_END = 12


class StoredBatch(NamedTuple):
    codec: str
    producer_id: int


class Engine:
    """Runs on two cores where the host has two, and keeps its address across restarts."""

    def __init__(self, home: Path) -> None:
        self.data_dir = home / "data"
        self.address = "127.0.0.1:0"
        self.start()

    def start(self) -> None:
        cores = ",".join(str(cpu) for cpu in sorted(os.sched_getaffinity(0))[:2])
        flags = ["--data-dir", str(self.data_dir), "--cores", cores, "--kafka", self.address]
        self.process = subprocess.Popen(
            [os.environ["ACKBENCH"], "serve", *flags], stdout=subprocess.PIPE, text=True
        )
        assert self.process.stdout
        with self.process.stdout as stdout:
            listener, ready = stdout.readline(), stdout.readline()
        assert ready == "ready\n", "the engine did not start; its log is on standard error"
        self.address = listener.split()[1]

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        try:
            status = self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()
        assert status == (0 if how == signal.SIGTERM else -how)

    def stored_batches(self, topic: str) -> list[StoredBatch]:
        batches = []
        for segment in sorted((self.data_dir / "topics" / topic).glob("*/*.log")):
            data, position = segment.read_bytes(), 0
            while position < len(data):
                _, length, _, _, _, attributes, *_, producer_id = BATCH_HEAD.unpack_from(data, position)
                batches.append(StoredBatch(CODECS[attributes & 7], producer_id))
                position += LENGTH_END + length
        return batches
