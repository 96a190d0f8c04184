"""Run folders that are made to order, and that hold what a real run would copy from the user's files."""

import tempfile

from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.records.own_columns import write_own_columns
from support.synthetic import synthetic


def described(**call):
    recommend = {"path": "/{user}", "items": "items"} | call
    return [{"name": "t", "url": "http://127.0.0.1:1", "protocol": "http", "recommend": recommend}]


def with_files(path, count, change, users=None, items=None, **settings):
    """As `synthetic`. `users` and `items` are the paths of the files under [world]."""
    world = {key: str(file) for key, file in (("users", users), ("catalogue", items)) if file}
    folder = synthetic(path, count, change, world=world, **settings)
    with tempfile.TemporaryFile() as spool:
        scenario, inputs, _ = gather(folder.scenario, spool)
        write_own_columns(folder, Plan(scenario, inputs, spool))
    return folder


def csv_of(path, frame):
    frame.to_csv(path, index=False)
    return path
