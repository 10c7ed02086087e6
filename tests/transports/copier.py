"""A process to freeze or kill: copies one topic to another exactly once, committing when a line arrives.

Run as `python -m tests.transports.copier ADDRESS CLIENT NAME COUNT`.
"""

import sys

from stream_cp.transports.base import Interrupted, Record
from tests.transports.rig import connected, take, until

address, client, name, count = sys.argv[1:]
transport = connected(address, client)
lease = transport.lease(f"{name}.leader", f"{name}.source")
member = transport.member(name, f"{name}.source", exactly_once=True)
member.send([Record(f"{name}.sink", record.value) for record in take(member, int(count))])
until(lease.held)
print("sent", flush=True)
input()
print("leads" if lease.held() else "follows")
try:
    member.commit()
    print("committed")
except Interrupted:
    print("interrupted")
member.close()
lease.close()
