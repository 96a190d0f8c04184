"""Writes the example's files. The shop is made up: each customer keeps mostly to three of its sixty shelves."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

CUSTOMERS, SHELVES, PRODUCTS_EACH = 4000, 60, 12
COLOURS = ("Red", "Blue", "Green", "Black", "White", "Grey", "Yellow", "Pink", "Brown", "Orange", "Purple", "Beige")
MATERIALS = ("oak", "steel", "glass", "clay", "bamboo", "stone")
THINGS = ("lamp", "bowl", "vase", "stool", "tray", "clock", "mug", "frame", "planter", "table")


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
    write_rows(path, [("time", "user", "item"), *sorted(rows)])


def write_rows(path: Path, rows: list[tuple[str, ...]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_users(path: Path) -> None:
    dice = random.Random(2)
    rows: list[tuple[str, ...]] = [("user", "platform", "country")]
    for customer in range(CUSTOMERS):
        platform = dice.choices(["web", "phone", "tv"], [45, 40, 15])[0]
        rows.append((f"c{customer}", platform, dice.choice(["nl", "de", "fr", "be"])))
    write_rows(path, rows)


def write_products(path: Path) -> None:
    rows: list[tuple[str, ...]] = [("item", "title", "shelf")]
    for shelf in range(SHELVES):
        for product in range(PRODUCTS_EACH):
            title = f"{COLOURS[product]} {MATERIALS[shelf // len(THINGS)]} {THINGS[shelf % len(THINGS)]}"
            rows.append((f"sku-{shelf}-{product}", title, f"shelf-{shelf}"))
    write_rows(path, rows)


def write_logs(folder: Path) -> None:
    """The model is trained on `history.csv`, and `today.csv` is the traffic."""
    write_users(folder / "users.csv")
    write_products(folder / "products.csv")
    dice = random.Random(1)
    write(folder / "history.csv", datetime(2026, 3, 1), timedelta(days=7), 12_000, dice)
    write(folder / "today.csv", datetime(2026, 3, 8, 8), timedelta(hours=12), 5000, dice)


if __name__ == "__main__":
    write_logs(Path(__file__).parent)
