"""The checks of jobs' output pass what is right, and catch what is not."""

from collections import Counter
from io import BytesIO

import pytest
from dfsbench.inputs import Inputs
from dfsbench.processes import BenchError


@pytest.mark.parametrize("is_skewed", [False, True])
def test_a_sort_must_keep_every_record_and_put_them_in_order(tmp_path, is_skewed):
    records = Inputs(tmp_path, seed=1).records(50_000, is_skewed)
    lines = sorted(records.path.read_bytes().splitlines(keepends=True))
    records.check(BytesIO(b"".join(lines)))
    changed = lines[0][:50] + b"#" + lines[0][51:]
    for wrong in (lines[::-1], lines[1:], [lines[1], *lines[1:]], [changed, *lines[1:]], []):
        with pytest.raises(BenchError):
            records.check(BytesIO(b"".join(wrong)))


def test_a_word_count_must_be_exact(tmp_path):
    text = Inputs(tmp_path, seed=1).text(50_000)
    lines = [b"%s\t%d\n" % pair for pair in Counter(text.path.read_bytes().split()).items()]
    text.check(BytesIO(b"".join(lines)))
    for wrong in (lines[1:], [lines[0], *lines], [lines[0][:-1] + b"0\n", *lines[1:]]):
        with pytest.raises(BenchError):
            text.check(BytesIO(b"".join(wrong)))
