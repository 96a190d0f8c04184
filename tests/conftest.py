import contextlib
import itertools
import os
import ssl
from pathlib import Path

import pytest
import trustme
from benchmarks.moving.shop import write_log
from hypothesis import settings

import recstress

pytest.register_assert_rewrite("support")
from support.commands import scenario_file  # noqa: E402
from support.servers import Mock  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# `make test` runs the quick tests of these files on one core and all others on the second: one load at a time.
SEND_NO_LOAD = (
    *("tests/analyze/", "tests/logs/", "tests/plan/", "tests/records/", "tests/scenario/"),
    *("tests/lists/test_witnesses.py", "tests/lists/test_measures.py", "tests/lists/test_release_gate.py"),
    *("tests/lists/test_recovery.py", "tests/lists/test_news_day.py", "tests/study/test_explore.py"),
    "tests/lists/test_trends.py",
    *("tests/calls/test_figures.py", "tests/report/test_gaps.py", "tests/http2/test_streams.py"),
    *("tests/drive/test_pacer.py", "tests/drive/test_relay.py", "tests/calls/test_content.py"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        runs_a_scenario = "run" in item.fixturenames or "mock" in item.fixturenames
        sends_load = runs_a_scenario or not item.nodeid.startswith(SEND_NO_LOAD)
        item.add_marker(pytest.mark.xdist_group("load" if sends_load else "no-load"))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("RECSTRESS_DATA"):
        pytest.skip("RECSTRESS_DATA does not name the folder with the NewsREEL sample")
    return Path(os.environ["RECSTRESS_DATA"])


@pytest.fixture(scope="session")
def real_log(data):
    return data / "2014-07-01.data.idomaar_1k.txt.gz"


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """The views of a made-up shop, as a plain CSV file."""
    path = tmp_path_factory.mktemp("shop") / "views.csv"
    write_log(path, seed=0, users=2500)
    return path


@pytest.fixture
def mock():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Mock(*args, **options))


@pytest.fixture
def run(tmp_path):
    """Runs a scenario given as keywords."""
    numbers = itertools.count()

    def go(workers=1, **settings):
        out = tmp_path / f"run-{next(numbers)}"
        return recstress.run_scenario(scenario_file(tmp_path, **settings), out=out, workers=workers)

    return go


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A private CA, with its `file`, a `client` certificate, and `server()` for a context."""
    ca, folder = trustme.CA(), tmp_path_factory.mktemp("tls")
    ca.file, ca.client = folder / "ca.pem", folder / "client.pem"
    ca.cert_pem.write_to_path(ca.file)
    ca.issue_cert("client.example").private_key_and_cert_chain_pem.write_to_path(ca.client)

    def server(name="127.0.0.1", clients=False):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        ca.issue_cert(name).configure_cert(context)
        if clients:
            ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    ca.server = server
    return ca
