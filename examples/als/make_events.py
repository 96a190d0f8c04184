"""Writes the example's two logs. The shop is made up: each customer keeps mostly to three of its sixty shelves."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

CUSTOMERS, SHELVES, PRODUCTS_EACH = 4000, 60, 12


def _shelves_of(customer: int) -> list[int]:
    dice = random.Random(customer)
    return [int(SHELVES * dice.random() ** 1.5) for _ in range(3)]


def write(path: Path, start: datetime, span: timedelta, visits: int, dice: random.Random) -> None:
    rows = []
    for _ in range(visits):
        customer, moment = dice.randrange(CUSTOMERS), start + span * dice.random()
        shelf = dice.choice(_shelves_of(customer))
        for _ in range(dice.randint(2, 6)):
            if dice.random() < 0.2:
                shelf = dice.choice([*_shelves_of(customer), dice.randrange(SHELVES)])
            product = int(PRODUCTS_EACH * dice.random() ** 1.5)
            rows.append((f"{moment:%Y-%m-%d %H:%M:%S}", f"c{customer}", f"sku-{shelf}-{product}"))
            moment += timedelta(seconds=dice.uniform(10, 60))
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("time", "user", "item"), *sorted(rows)])


def write_logs(folder: Path) -> None:
    """`history.csv`, on which the model is trained, and `today.csv`, which is the traffic."""
    dice = random.Random(1)
    write(folder / "history.csv", datetime(2026, 3, 1), timedelta(days=7), 12_000, dice)
    write(folder / "today.csv", datetime(2026, 3, 8, 8), timedelta(hours=12), 5000, dice)


if __name__ == "__main__":
    write_logs(Path(__file__).parent)
