import pytest


@pytest.fixture(autouse=True)
def quick_and_patient(monkeypatch):
    """The monitor saves at once, and at its end waits for the checks however busy the machine is."""
    monkeypatch.setattr("evaltap.monitor.service._TICK_SECONDS", 0.05)
    monkeypatch.setattr("evaltap.monitor.service._PARTING_SECONDS", 600)
