"""Sending the plan on time, inside Locust. The only package that knows gevent."""
