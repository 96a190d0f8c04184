"""From records to figures: pure functions of DataFrames, and the summaries that gather their results."""

from typing import Any

Figures = dict[str, Any]  # ready for JSON: None, never NaN, stands for a figure that cannot be had
