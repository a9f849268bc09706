import itertools
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorplan as tp

# At most 4 bytes are live, yet they need 5.
GAP = [(0, 1, 2), (0, 2, 2), (1, 3, 1), (1, 4, 1), (2, 3, 1), (2, 4, 1), (3, 5, 2), (4, 5, 2)]
CSV = "id,lower,upper,size\na,0,2,64\nb,1,3,32\nc,2,4,64\n"
PACKED = {"status": "optimal", "offsets": [0, 64, 0], "height": 96, "lower_bound": 96}


def conflict(a, b):
    return max(a[0], b[0]) < min(a[1], b[1]) and a[2] > 0 and b[2] > 0


def pack(rows, *arguments, **options):
    """`tp.pack`, with the answer checked."""
    packing = tp.pack(*([row[column] for row in rows] for column in range(3)), *arguments, **options)
    placed = [(row, at) for row, at in zip(rows, packing.offsets.tolist(), strict=True) if conflict(row, row)]
    for (a, at), (b, other) in itertools.combinations(placed, 2):
        assert not conflict(a, b) or at + a[2] <= other or other + b[2] <= at
    assert packing.height == max((at + row[2] for row, at in placed), default=0) >= packing.lower_bound
    assert not (packing.offsets % options.get("alignment", 1)).any()
    return packing


def fits(rows, capacity, alignment, placed=()):
    """Brute force: every offset of every buffer."""
    return not rows or any(
        fits(rows[1:], capacity, alignment, (*placed, (rows[0], at)))
        for at in range(0, capacity - rows[0][2] + 1, alignment)
        if all(not conflict(rows[0], row) or at + rows[0][2] <= other or other + row[2] <= at for row, other in placed)
    )


def tiling(seed, capacity, steps):
    """Buffers that fill an arena at every step."""
    chance, free_at, rows = random.Random(seed), [0] * capacity, []
    for now, offset in itertools.product(range(steps), range(capacity)):
        if room := len(list(itertools.takewhile(now.__ge__, free_at[offset:]))):
            size, upper = min(room, chance.randint(1, capacity // 3)), now + chance.randint(1, 6)
            free_at[offset : offset + size] = [upper] * size
            rows.append((now, upper, size))
    return rows


rows = st.builds(lambda at, n, size: (at, at + n, size), st.integers(0, 4), st.integers(0, 3), st.integers(0, 3))
near_gap = st.builds(
    lambda gap, drop, more: gap[drop:] + more, st.permutations(GAP), st.integers(0, 1), st.lists(rows, max_size=1)
)


@given(st.lists(rows, max_size=5) | near_gap, st.sampled_from([1, 1, 2, 3]))
def test_the_packer_matches_brute_force(rows, alignment):
    solid = [row for row in rows if conflict(row, row)]
    lowest = next(capacity for capacity in itertools.count() if fits(solid, capacity, alignment))
    best = pack(rows, alignment=alignment)
    assert (best.status, best.height, best.lower_bound) == ("optimal", lowest, lowest)
    assert pack(rows, lowest, alignment=alignment).status == "fits"
    assert lowest == 0 or pack(rows, lowest - 1, alignment=alignment).status == "impossible"


def test_a_spent_budget_is_not_a_proof():
    assert [pack(GAP, 4, effort=effort).status for effort in (0, 1)] == ["unknown", "impossible"]
    assert [pack(GAP, effort=effort).status for effort in (0, 1)] == ["feasible", "optimal"]


@pytest.mark.parametrize("seed", range(4))
def test_the_search_fills_an_arena_that_greedy_packing_overflows(seed):
    rows = tiling(seed, 48, 20)
    assert pack(rows, 48, effort=0).status == "unknown"
    assert pack(rows, 48).status == "fits"
    assert pack(rows).offsets.tolist() == pack(rows).offsets.tolist()


def test_progress_is_reported_and_can_stop_the_search():
    def stop(stage, spent, best, bound):
        assert stage == "pack"
        assert 0 <= spent < 1
        assert best > bound
        raise KeyboardInterrupt

    chance = random.Random(0)
    rows = [(at, at + chance.randint(1, 64), chance.randint(1, 256)) for at in range(5000)]
    with pytest.raises(KeyboardInterrupt):
        pack(rows, progress=stop)


def test_any_integer_sequence_will_do():
    packing = tp.pack(range(3), np.arange(2, 8, dtype=">i2")[:3], np.array([64, 0, 32, 0, 64], np.uint64)[::2], "1KiB")
    assert (packing.status, packing.offsets.tolist(), packing.offsets.dtype) == ("fits", [0, 64, 0], np.int64)
    assert pack([(-(2**63), 0, 2**63 - 1), (0, 2**63 - 1, 2**63 - 1)]).height == 2**63 - 1


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"lower": [0]}, tp.UsageError, "differ in length"),
        ({"lower": [0, 5]}, tp.UsageError, "buffer 1 ends before it starts"),
        ({"size": [1, -1]}, tp.UsageError, r"size\[1\] is -1"),
        ({"size": [1, 1.5]}, tp.UsageError, "size must be a flat sequence of integers"),
        ({"size": [[1], [1, 2]]}, tp.UsageError, "size must be a flat"),
        ({"upper": None}, tp.UsageError, "upper must be a flat"),
        ({"size": [1, 2**63]}, tp.SizeOverflowError, "size holds a number"),
        ({"size": [2**62, 2**62]}, tp.SizeOverflowError, "live together"),
        ({"capacity": -1}, tp.UsageError, "not a byte count"),
        ({"alignment": 0}, tp.UsageError, "alignment"),
        ({"alignment": 1.5}, tp.UsageError, "alignment"),
        ({"effort": float("nan")}, tp.UsageError, "effort"),
        ({"progress": True}, tp.UsageError, "progress"),
    ],
)
def test_a_wrong_call_names_its_cause(change, error, message):
    with pytest.raises(error, match=message):
        tp.pack(**{"lower": [0, 1], "upper": [2, 3], "size": [1, 1]} | change)


@pytest.fixture
def pack_file(command, tmp_path):
    def run(content, *options):
        path = tmp_path / "buffers.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return command("pack", path, *options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", " , ").rstrip(),
        "\n" + CSV.replace("\n", "\n \n,,,\n"),
        CSV.replace("\n", ",\n"),
        'Size,UPPER,"id",lower\n64,2,"a, first",0\n"32",3,b,1\n64,4,c,2\n',
    ],
)
def test_csv_as_people_save_it_reads_the_same(pack_file, text):
    status, out, _ = pack_file(text, "--json")
    assert (status, json.loads(out)) == (0, PACKED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file is empty"),
        ("id,lower,size\n", 'line 1: the column "upper" is missing'),
        ("id,lower,upper,size,Size\n", 'line 1: the column "Size" appears twice'),
        ("id,lower,upper,size,alignment\n", 'line 1: unknown column "alignment"'),
        (CSV + "\r\n\r\nd,0,1,1.5", 'line 7: size is "1.5"'),
        (CSV + "d,0,1,1,024", 'line 5: field 5 holds "024"'),
        (CSV + "d,0,1", "line 5: size is missing"),
        (CSV + "d,0,1,-1", "line 5: size is -1"),
        (CSV + "d,2,1,1", "line 5: the buffer ends before it starts"),
        (CSV + f"d,0,{2**63},1", "does not fit in 64 bits"),
        (CSV + "b,0,1,1", 'line 5: the id "b" is already on line 3'),
        (CSV.encode() + b"\xe9,0,1,1", "line 5: this is not UTF-8"),
    ],
)
def test_other_csv_is_refused_with_its_line_and_cause(pack_file, text, message):
    status, out, err = pack_file(text)
    assert (status, out) == (1, "")
    assert "buffers.csv: line " in err
    assert message in err


def test_the_output_has_offsets_and_can_be_packed_again(pack_file, tmp_path):
    output = tmp_path / "packed.csv"
    status, out, _ = pack_file(CSV, "--capacity", "1KiB", "--alignment", 128, "--output", output)
    assert (status, out.split()[:2]) == (0, ["status", "fits:"])
    assert output.read_text() == "id,lower,upper,size,offset\na,0,2,64,0\nb,1,3,32,128\nc,2,4,64,0\n"
    assert json.loads(pack_file(output.read_text(), "--json")[1]) == PACKED
    assert pack_file(CSV, "--output", tmp_path / "buffers.csv")[0] == 2


def test_missing_the_capacity_fails_and_writes_nothing(pack_file, tmp_path):
    status, out, err = pack_file(CSV, "--capacity", 95, "--json", "--output", tmp_path / "packed.csv")
    assert (status, json.loads(out)["status"]) == (1, "impossible")
    assert "was not written" in err
    assert not (tmp_path / "packed.csv").exists()
