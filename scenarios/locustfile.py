"""locust -f locustfile.py --headless --scenario SCENARIO -H URL [--out DIR]"""

from recstress import RecommenderUser

__all__ = ["RecommenderUser"]
