"""Labels, the samples that were drawn for labelling, and calibrations."""

from collections.abc import Iterable, Sequence

import msgspec

from evaltap.core.calibration import Calibration, JudgeStanding, Label, LabelSample
from evaltap.core.check import check_name
from evaltap.core.jsondata import content_hash, json_text
from evaltap.core.run import Run
from evaltap.store.database import Database


class Labels:
    """Writes are committed at once."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, labels: Iterable[Label]) -> None:
        """All or none. A labeller's later label of an output replaces their earlier one."""
        mask, encode = self._database.secrets.mask_text, self._database.encode
        rows = [(label.check, label.output_id, mask(label.by), encode(label)) for label in labels]
        self._database.commit("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?)", rows)

    def of(self, check: str) -> list[Label]:
        """Every label for this score's name, whichever run its output came from."""
        rows = self._database.read("SELECT body FROM labels WHERE name = ? ORDER BY output, labeller", check)
        return [msgspec.json.decode(body, type=Label) for (body,) in rows]

    def on(self, checks: Sequence[str], outputs: Sequence[str]) -> list[Label]:
        among = "IN (SELECT value FROM json_each(?))"
        query = f"SELECT body FROM labels WHERE name {among} AND output {among}"
        rows = self._database.read(query, json_text(checks), json_text(outputs))
        return [msgspec.json.decode(body, type=Label) for (body,) in rows]

    def counts(self) -> dict[str, int]:
        """By the score's name."""
        return dict(self._database.read("SELECT name, count(*) FROM labels GROUP BY name"))

    def human_work(self) -> set[tuple[str, str]]:
        """With its score's name: each output that a person may have labelled, and each population that was sampled."""
        labelled = "SELECT name, output FROM labels WHERE json_extract(CAST(body AS TEXT), '$.kind') != 'model'"
        sampled = "SELECT json_extract(CAST(body AS TEXT), '$.check'), population FROM samples"
        return set(self._database.read(f"{labelled} UNION {sampled}"))

    def revision(self) -> object:
        """Changes whenever a label or a sample is stored."""
        return self._database.read("SELECT (SELECT max(rowid) FROM labels), (SELECT max(rowid) FROM samples)")

    def put_sample(self, sample: LabelSample) -> None:
        row = content_hash(sample), sample.population, self._database.encode(sample)
        self._database.commit("INSERT OR IGNORE INTO samples VALUES (?, ?, ?)", [row])

    def samples(self, population: str) -> list[LabelSample]:
        """Oldest first."""
        rows = self._database.read("SELECT body FROM samples WHERE population = ? ORDER BY rowid", population)
        return [msgspec.json.decode(body, type=LabelSample) for (body,) in rows]

    def put_calibration(self, calibration: Calibration, population: str) -> None:
        """It replaces the one that this version of the check had on the same outputs."""
        row = calibration.identity, calibration.check, population, calibration.suite, self._database.encode(calibration)
        self._database.commit("INSERT OR REPLACE INTO calibrations VALUES (?, ?, ?, ?, ?)", [row])

    def calibrations(self, identity: str) -> list[Calibration]:
        """For each of the check's scores, the one with the most labels, and of those the newest."""
        rows = self._database.read("SELECT body FROM calibrations WHERE identity = ? ORDER BY rowid", identity)
        found = [msgspec.json.decode(body, type=Calibration) for (body,) in rows]
        return list({each.check: each for each in sorted(found, key=lambda each: each.labels.total)}.values())

    def standings(self, run: Run) -> list[JudgeStanding]:
        """Whether each of the run's judges is calibrated, as of now."""
        return [standing for identity in run.judges for standing in self._standings(run, identity)]

    def _standings(self, run: Run, identity: str) -> list[JudgeStanding]:
        if found := self.calibrations(identity):
            return [
                JudgeStanding(
                    check=each.check,
                    identity=identity,
                    state="calibrated",
                    run=each.run,
                    kappa=each.kappa,
                    labels=each.labels,
                    selection=each.selection,
                )
                for each in found
            ]
        name = check_name(identity)
        # A namesake in another suite, or beside it in this run, is another judge and no earlier version.
        others = self._database.read("SELECT identity FROM calibrations WHERE suite = ?", run.suite)
        lapsed = any(check_name(other) == name and other not in run.judges for (other,) in others)
        return [JudgeStanding(check=name, identity=identity, state="lapsed" if lapsed else "never")]
