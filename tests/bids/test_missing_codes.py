"""Numbers that stand for a missing value."""

import numpy as np
import pytest

from rest2task_app.bids.missing_codes import likely_codes


def test_a_repeated_only_negative_value_is_a_code_however_wide_the_range():
    assert likely_codes([*np.linspace(8, 79, 40).round(), *[-1] * 10]) == [-1]


@pytest.mark.parametrize("scale", [(-1, 1), (-1, 0, 1), range(-1, 6), range(-3, 40)])
def test_the_negative_end_of_a_scale_is_no_code(scale):
    assert likely_codes([*scale] * 5) == []
