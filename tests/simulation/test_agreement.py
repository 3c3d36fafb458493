from benchmarks.agreement import compare, criteria, read_records


def test_the_engine_agrees_with_caminos():
    """All but the full 8x8x8 machines, which `benchmarks/agreement.py` adds."""
    slow = ("steady-8x8", "full-", "noise-", "fabric-")
    rows = [compare(record) for record in read_records() if not record["name"].startswith(slow)]
    assert len(rows) > 60
    assert [what for what, measured, limit in criteria(rows) if measured > limit] == []


def test_the_engine_agrees_with_caminos_on_other_fabrics():
    rows = [compare(record) for record in read_records("caminos-fabrics.jsonl")]
    assert len(rows) > 50
    assert [what for what, measured, limit in criteria(rows) if measured > limit] == []
