import logging

from doastream.service.runtime.start import BURST, PERIOD_S, RateLimit


def record(at_s, line=1):
    return logging.makeLogRecord({"created": at_s, "pathname": "ingest.py", "lineno": line, "msg": "bad block"})


def test_a_repeated_message_is_cut_short_and_then_counted():
    limit = RateLimit()
    assert sum(limit.filter(record(0.01 * step)) for step in range(1000)) == BURST
    assert limit.filter(record(10, line=2))
    later = record(PERIOD_S + 1)
    assert limit.filter(later)
    assert later.getMessage() == f"bad block ({1000 - BURST} more like this were not logged)"
