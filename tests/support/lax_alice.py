"""An Alice who checks no right, budget or min_k, to show that Bob checks them himself."""

from halfsight.servers.alice import main as alice
from halfsight.servers.common import spending
from halfsight.servers.common.call import Call
from halfsight.servers.knn import questions


def main():
    check_k = questions.check_k
    Call.require = lambda *_: None
    spending.spend = lambda *_, **__: None
    questions.check_k = lambda k, rows, min_k: check_k(k, rows)
    questions.Asked.check_consumer = lambda *_: None
    alice.main()
