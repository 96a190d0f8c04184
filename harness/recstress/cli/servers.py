"""`serve`, `link` and `worker`: commands that run until they are stopped."""

import os
import socket
import time
from argparse import Namespace
from contextlib import ExitStack, suppress

from recstress.drive.cluster.shared_key import shared_key
from recstress.errors import Refusal
from recstress.report.renderers.terminal import say
from recstress.scenario.read import read_scenario
from recstress.supervise.workers import locust_command
from recstress.toxiproxy.kept_links import Keeper, is_kept, lasting_services
from recstress_targets import server
from recstress_targets.struggle import Behaviour


def serve(given: Namespace) -> int:
    try:
        listener = socket.create_server(("127.0.0.1", given.port))
    except (OSError, OverflowError) as error:
        raise Refusal(f"cannot listen on port {given.port} ({error}); choose another --port") from None
    print(f"{given.algorithm} listens at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve(given.algorithm, listener, Behaviour())
    return 0


def link(given: Namespace) -> int:
    scenario = read_scenario(given.scenario)
    lasting = lasting_services(scenario)
    if not lasting:
        raise Refusal(f"{given.scenario} has no link to keep open: that takes a service with `address` and `listen`")
    services = [service for service in lasting if not is_kept(service)]
    if not services:
        raise Refusal(f"the links of {given.scenario} are already kept open, by another `recstress link` or by a study")
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        keeper = Keeper(services, scenario.toxiproxy, stack)
        for service in services:
            say(f"The link at {service.listen} leads to {service.name} at {service.address}.")
        say("Runs on this machine will use these links and leave them open. Ctrl-C closes them.")
        while not (trouble := keeper.trouble()):
            time.sleep(0.5)
        raise Refusal(f"the links have closed: {trouble}")
    return 0


def worker(given: Namespace) -> int:
    shared_key(given.master[0])
    command = locust_command("worker", *given.master)
    os.execv(command[0], command)  # Locust must be the first import of its process
