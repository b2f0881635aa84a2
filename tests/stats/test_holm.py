import pytest
from statsmodels.stats.multitest import multipletests

from evaltap.stats.holm import holm


@pytest.mark.parametrize("p_values", [[0.2], [0.04, 0.001, 0.03, 0.9, 0.03], [1, 0, 0.6, 0.011, 0.01]])
def test_holm_agrees_with_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
