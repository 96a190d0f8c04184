"""Prints the views of a made-up shop, whose customers mostly go on from an item to one near it."""

import random

USERS, ITEMS, START = 400, 300, 1_772_355_600

dice = random.Random(1)
print("timestamp,user,item")
for user in range(1, USERS + 1):
    item = dice.randrange(ITEMS)
    for view in range(dice.randint(5, 30)):
        print(START + user * 97 + view * 41, user, 1000 + item, sep=",")
        item = (item + dice.randint(1, 4)) % ITEMS if dice.random() < 0.85 else dice.randrange(ITEMS)
