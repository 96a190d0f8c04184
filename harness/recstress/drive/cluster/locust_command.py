"""Scenarios under the stock `locust` command and its web UI. Importing this module registers its options."""

from locust import User, constant, events, task  # isort: skip

import json
import logging
import signal
import socket
import sys
from typing import Any, ClassVar

import gevent
from flask import request
from locust.env import Environment
from locust.runners import MasterRunner, WorkerRunner
from locust.util.timespan import parse_timespan
from werkzeug.datastructures import ImmutableMultiDict

from recstress.children import Child
from recstress.drive.cluster.encrypted_channel import encrypt_locusts_channel
from recstress.drive.cluster.orders import Channel
from recstress.drive.cluster.relay import Relay
from recstress.drive.cluster.worker import Worker
from recstress.drive.sending.hook import Hook, Message
from recstress.errors import EXIT_STATUS

_log = logging.getLogger("recstress")


class RecommenderUser(User):
    """Import this into a locustfile to run a scenario. Subclass it to hook messages, or to add tasks."""

    wait_time = constant(1)
    _running: ClassVar[list["RecommenderUser"]] = []

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._running.append(self)

    def before_send(self, message: Message) -> None:
        """Called just before each message goes. It is the same as in a hook file."""

    @task
    def idle(self) -> None:
        """The scenario is paced apart from Locust's users, but Locust wants each user to have a task."""


class _Bridge:
    """Here Locust is the parent, so it starts the supervisor, which must not share its patched process."""

    def __init__(self, environment: Environment, web_ui: Any) -> None:
        self._environment = environment
        self._runner = environment.runner
        assert environment.parsed_options
        self._options = environment.parsed_options
        self._supervisor: Child | None = None
        self._greenlet: Any = None
        self._stopped = False
        # Locust would stop at the run time, before the last replies are in. The scenario ends the run instead.
        self._duration = self._options.run_time
        self._options.run_time = None
        if len(environment.user_classes) > 1 and RecommenderUser in environment.user_classes:
            environment.user_classes.remove(RecommenderUser)
        if not isinstance(self._runner, MasterRunner):
            worker = Worker(environment, self._find_hook)
            environment.events.quit.add_listener(lambda **_: worker.close())  # type: ignore[no-untyped-call]
        if not isinstance(self._runner, WorkerRunner):
            self._relay = Relay(self._runner)
            self._options.only_summary = True
            hooks: Any = environment.events
            hooks.test_start.add_listener(self._start)
            hooks.test_stopping.add_listener(self._stop)
            hooks.quitting.add_listener(self._stop)
        if web_ui:
            web_ui.app.before_request(self._take_run_time)

    def _take_run_time(self) -> None:
        if request.path.endswith("/swarm") and request.form.get("run_time"):
            try:
                self._duration = parse_timespan(request.form["run_time"])
            except ValueError:
                return  # Locust tells the user
            fields = request.form.items(multi=True)
            request.form = ImmutableMultiDict([(name, value) for name, value in fields if name != "run_time"])

    def _find_hook(self) -> Hook | None:
        ours = (each for each in self._environment.user_classes if issubclass(each, RecommenderUser))
        hooked = next((each for each in ours if each.before_send is not RecommenderUser.before_send), None)
        if hooked is None:
            return None
        # The running user, if this process has one, so that what its tasks set is what the hook sees.
        user = next((user for user in RecommenderUser._running if type(user) is hooked), None)
        if user is None:
            user = hooked(self._environment)
            user.on_start()
        return user.before_send

    def _start(self, **_: Any) -> None:
        options = self._options
        other_than_one = (options.num_users or 1) != 1 or (options.spawn_rate or 1) != 1
        if other_than_one or {"-u", "-r", "--users"} & set(sys.argv):
            _log.warning(
                "The rate comes from the scenario: -u and -r do not change it, and apply only to your own tasks."
            )
        flags = {
            "scenario": options.scenario,
            "out": options.out,
            "host": self._environment.host,
            "duration": self._duration,
        }
        ours, theirs = socket.socketpair()
        with theirs:
            command = [
                sys.executable,
                "-P",
                "-m",
                "recstress.cli.under_locust",
                str(theirs.fileno()),
                json.dumps(flags),
            ]
            self._supervisor = Child(command, pass_fds=[theirs.fileno()])
        self._stopped = False
        self._greenlet = gevent.spawn(self._serve, self._supervisor, ours)

    def _serve(self, supervisor: Child, end: socket.socket) -> None:
        with end:
            self._relay.serve(Channel(end))
        status = supervisor.process.wait()
        supervisor.stop()
        self._environment.process_exit_code = status if status >= 0 else EXIT_STATUS["inconclusive"]
        self._supervisor = None
        RecommenderUser._running.clear()
        if not self._stopped:
            gevent.spawn(self._finish)

    def _finish(self) -> None:
        assert self._runner
        _log.info("Locust's own tables round their figures. The verdict above comes from the raw records.")
        if self._options.headless:
            self._runner.quit()
            return
        self._runner.stop()
        if self._options.autoquit >= 0 and self._environment.web_ui:
            gevent.sleep(self._options.autoquit)
            self._runner.quit()
            self._environment.web_ui.stop()  # type: ignore[no-untyped-call]

    def _stop(self, **_: Any) -> None:
        if self._supervisor and not self._stopped:
            self._stopped = True
            self._supervisor.process.send_signal(signal.SIGTERM)
        if self._greenlet:
            self._greenlet.join()


def _add_options(parser: Any, **_: Any) -> None:
    parser.add_argument("--scenario", default="smoke", help="a recstress scenario: a file, or a built-in's name")
    parser.add_argument("--out", default="", help="the run folder")
    parser.set_defaults(master_bind_host="127.0.0.1", web_host="127.0.0.1")


def _attach(environment: Environment, web_ui: Any = None, **_: Any) -> None:
    _Bridge(environment, web_ui)


encrypt_locusts_channel()
events.init_command_line_parser.add_listener(_add_options)  # type: ignore[no-untyped-call]
events.init.add_listener(_attach)  # type: ignore[no-untyped-call]
