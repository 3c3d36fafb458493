from benchmarks.agreement import compare, criteria, read_records


def test_the_engine_agrees_with_caminos():
    """All but the longest runs, which `benchmarks/agreement.py` adds."""
    slow = ("steady-8x8", "full-")
    records = [record for record in read_records() if not record["name"].startswith(slow)]
    assert sum(record["scenario"].get("fabric_partitioning", False) for record in records) == 2
    rows = [compare(record) for record in records]
    assert len(rows) > 60
    assert [what for what, measured, limit in criteria(rows) if measured > limit] == []


def test_the_engine_agrees_with_caminos_on_other_fabrics():
    rows = [compare(record) for record in read_records("caminos-fabrics.jsonl")]
    assert len(rows) > 50
    assert [what for what, measured, limit in criteria(rows) if measured > limit] == []
