"""Writes the example's two logs. The shop is made up: each customer keeps mostly to one of eight departments."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

CUSTOMERS, DEPARTMENTS, PRODUCTS_EACH = 300, 8, 25


def write(path: Path, start: datetime, span: timedelta, visits: int, dice: random.Random) -> None:
    rows = []
    for _ in range(visits):
        customer, moment = dice.randrange(CUSTOMERS), start + span * dice.random()
        for _ in range(dice.randint(2, 6)):
            department = customer % DEPARTMENTS if dice.random() < 0.85 else dice.randrange(DEPARTMENTS)
            product = int(PRODUCTS_EACH * dice.random() ** 2)
            rows.append((f"{moment:%Y-%m-%d %H:%M:%S}", f"c{customer}", f"{'ABCDEFGH'[department]}-{product}"))
            moment += timedelta(seconds=dice.uniform(10, 90))
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("time", "user", "item"), *sorted(rows)])


if __name__ == "__main__":
    here, seeded = Path(__file__).parent, random.Random(1)
    write(here / "history.csv", datetime(2026, 3, 1), timedelta(days=7), 750, seeded)
    write(here / "today.csv", datetime(2026, 3, 8, 10), timedelta(hours=2), 200, seeded)
