import json
from pathlib import Path

import pytest

from hxalloc._allocation.metrics import measure
from hxalloc._topology import HyperX

DATA = Path(__file__).parent / "data"
RECORDS = [json.loads(line) for line in (DATA / "partition-metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("record", RECORDS)
def test_reference_records_match(record):
    found = measure(HyperX(record["sides"], record["concentration"]), record["endpoints"]).to_dict()
    assert found.pop("bandwidth_skipped") is False
    assert found == pytest.approx({key: record[key] for key in found}, abs=1e-6)
