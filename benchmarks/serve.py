"""Requests a second of `serve`, beside the peers, each with one event a request. It needs the program wrk.

    python -m benchmarks.serve [--rounds 3] [--only NAME ...]

Contenders take turns, and each ratio is taken within a round. Every event has an id of its own.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.arena import ONE_THREAD
from benchmarks.http_peers import SERVERS
from benchmarks.work import DIGITS, hardware, ratios, spread
from stream_cp.tables.features import feature_records
from tests.broker import LocalBroker, free_ports
from tests.deployed import COMMAND

SCRIPT = """
local events, number, run = {%s}, 0, "%s"
function request()
  number = number + 1
  local body = '{"id":"' .. run .. number .. '","features":' .. events[number %% #events + 1] .. '}'
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
end
function done(summary, latency)
  local errors = summary.errors
  io.stderr:write(string.format("[%%f, %%f, %%f, %%d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, errors.status + errors.timeout + errors.read))
end
"""
TARGETS = (("fastapi", 20), ("fastapi-batches", None), ("fixed-reply", 0.5))


def load(port, folder, connections, seconds):
    """The requests a second, and the median and 99th percentile of the latency in milliseconds."""
    data = DIGITS.draw(200, 1)
    events = (
        f"[[{json.dumps(each, separators=(',', ':'))}]]" for each in feature_records(data.schema, data.rows)
    )
    (script := folder / "load.lua").write_text(SCRIPT % (",".join(events), uuid.uuid4().hex[:8]))
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", script]
    done = subprocess.run([*command, f"http://127.0.0.1:{port}/v1/predict"], capture_output=True, check=True)
    *figures, errors = json.loads(done.stderr)
    assert not errors, done.stdout
    return figures


def start(command, port, stack):
    process = stack.enter_context(
        subprocess.Popen(list(map(str, command)), env=ONE_THREAD, stderr=subprocess.DEVNULL)
    )
    stack.callback(process.terminate)
    while process.poll() is None:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.1)
    raise RuntimeError(f"{command} has crashed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="*")
    arguments, busy, lone = parser.parse_args(), defaultdict(list), defaultdict(list)
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as name:
        DIGITS.stock((folder := Path(name)) / "store", teacher="forest")
        ours = [*COMMAND, "serve", "--store", folder / "store"]
        commands = {
            "serve": [*ours, "--state", folder / "state", "--http-port"],
            "serve-kafka": [*ours, "--bootstrap-servers", broker.address, "--http-port"],
            **{peer: [sys.executable, "-m", "benchmarks.http_peers", peer] for peer in SERVERS},
        }
        for _ in range(arguments.rounds):
            for contender in arguments.only or commands:
                with ExitStack() as stack:
                    [port] = free_ports(1)
                    start([*commands[contender], port], port, stack)
                    load(port, folder, 32, 4 if contender.startswith("serve") else 1)
                    busy[contender].append(load(port, folder, 32, 4))
                    lone[contender].append(load(port, folder, 1, 1))
    print(f"{hardware()}. The median of {arguments.rounds}, with the range.\n")
    print(
        "| Contender | Requests a second | Median, ms | p99, ms | A lone request, ms |\n|---|---|---|---|---|"
    )
    rates = {}
    for contender, rounds in busy.items():
        rates[contender], medians, tails = zip(*rounds, strict=True)
        cells = spread(medians, ".1f"), spread(tails, ".1f"), spread([each[1] for each in lone[contender]])
        print(f"| {contender} | {spread(rates[contender], ',.0f')} | {' | '.join(cells)} |")
    print("\n| Ours | Against | Ratio | Target |\n|---|---|---|---|")
    for ours in rates.keys() - SERVERS:
        for theirs, target in (each for each in TARGETS if each[0] in rates):
            print(f"| {ours} | {theirs} | {spread(ratios(rates[ours], rates[theirs]))} | {target or ''} |")


if __name__ == "__main__":
    main()
