"""The Prometheus metrics that every role has."""

from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from halfsight.wire.link import Meter
from halfsight.wire.profile import Role

CALLS = Counter("halfsight_calls", "Finished calls.", ["method", "outcome"])
CALL_SECONDS = Histogram("halfsight_call_seconds", "Time to finish a call.", ["method"])
CALL_BYTES = Counter("halfsight_call_bytes", "Bytes of requests and replies.", ["direction"])
ROUNDS = Counter("halfsight_rounds", "Sequential exchanges with the back server.", ["session"])
SESSIONS = Counter("halfsight_sessions", "Sessions begun.", ["session"])
PEER_UP = Gauge("halfsight_peer_up", "Whether a peer that this role dials answers.", ["peer"])
EXPIRY = Gauge("halfsight_certificate_expiry_seconds", "When the certificate ends, in Unix time.")

METERS: defaultdict[Role, Meter] = defaultdict(Meter)


class _Links(Collector):
    """Links count in plain integers, which are read only when someone asks."""

    def collect(self) -> Iterator[CounterMetricFamily]:
        for unit in ("bytes", "messages"):
            family = CounterMetricFamily(
                f"halfsight_link_{unit}", f"Protocol {unit} on links.", labels=["peer", "direction"]
            )
            for peer, meter in list(METERS.items()):
                for direction in ("sent", "received"):
                    family.add_metric([peer, direction], getattr(meter, f"{direction}_{unit}"))
            yield family


REGISTRY.register(_Links())
