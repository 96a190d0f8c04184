"""A session model for MLServer: it takes a user's history as a tensor, and gives the items that tend to follow it."""

import asyncio
import csv
import os
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse

LOADING_SECONDS = 2  # stands in for the weights of a real model, which load while the server already listens
VERSION = os.environ.get("MODEL_VERSION", "1")


class NextItem(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        await asyncio.sleep(LOADING_SECONDS)
        viewed = defaultdict(list)
        with Path(__file__).with_name("views.csv").open() as file:
            for row in csv.DictReader(file):
                viewed[row["user"]].append(int(row["item"]))
        self._popular = [item for item, _ in Counter(item for items in viewed.values() for item in items).most_common()]
        self._following: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for items in viewed.values():
            for item, following in pairwise(items):
                self._following[item][following] += 1
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        history, limit = (NumpyCodec.decode_input(each).ravel().tolist() for each in payload.inputs)
        scores: Counter[int] = Counter()
        # Version 2 has a fault to be found: it does not read the history.
        for item in history[-3:] if VERSION != "2" else ():
            scores.update(self._following[item])
        ranked = dict.fromkeys([*(item for item, _ in scores.most_common()), *self._popular])
        items = [item for item in ranked if VERSION == "2" or item not in history][: limit[0]]
        output = NumpyCodec.encode_output("items", np.array([items], np.int64))
        return InferenceResponse(model_name=self.name, model_version=VERSION, outputs=[output])
