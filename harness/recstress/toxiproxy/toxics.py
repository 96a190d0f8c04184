"""Each kind of fault as a Toxiproxy toxic. `down` is none: it is a port on which nothing listens."""

from typing import Any

from recstress.plan.routing import Effect


def toxic(effect: Effect) -> dict[str, Any]:
    fault = effect.fault
    slice_size = fault.size or 16
    # Reset and blackhole act on the way up by default, so that the outcome does not depend on the target.
    kind, stream, attributes = {
        "latency": ("latency", "downstream", {"latency": effect.latency, "jitter": effect.jitter}),
        "bandwidth": ("bandwidth", "downstream", {"rate": round((fault.rate or 0) / 1000)}),
        "slicer": (
            "slicer",
            "downstream",
            {
                "average_size": slice_size,
                "size_variation": 0,
                "delay": round(1000 if fault.delay is None else fault.delay * 1e6),
            },
        ),
        "reset": ("reset_peer", "upstream", {"timeout": 0}),
        "blackhole": ("timeout", "upstream", {"timeout": 0}),
        "truncate": ("limit_data", "downstream", {"bytes": fault.size or 24}),
    }[fault.kind]
    return {
        "name": f"fault{effect.number}",
        "type": kind,
        "stream": fault.direction or stream,
        "attributes": attributes,
    }
