#!/bin/sh
# Installs MLServer into an environment of its own, beside this file, and makes up the views that the model learns from.
set -e
cd "$(dirname "$0")"
"${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
.venv/bin/python make_views.py > views.csv
