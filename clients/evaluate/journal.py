"""Finished trials on disk, so that a study resumes and figures share the cases that they have in common."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from doastream.clients.cli.errors import one_line
from doastream.clients.evaluate.study import Case
from doastream.clients.evaluate.trial import Finished, Outcome


class Entry(Finished):
    v: Literal[1] = 1


class Journal:
    """A file of JSON lines for each method, with one batch on each line. Trials that raised are tried again."""

    def __init__(self, folder: Path, forget: list[str]) -> None:
        self._folder = folder
        self._outcomes: dict[str, dict[int, Outcome]] = defaultdict(dict)
        folder.mkdir(parents=True, exist_ok=True)
        for method in forget:
            self._path(method).unlink(missing_ok=True)
        for path in sorted(folder.glob("*.jsonl")):
            self._read(path)

    def missing(self, case: Case, trials: int) -> list[int]:
        known = self._outcomes[case.key]
        return [trial for trial in range(trials) if trial not in known]

    def outcomes(self, case: Case, trials: int) -> list[Outcome]:
        known = self._outcomes[case.key]
        return [known[trial] for trial in range(trials)]

    def add(self, finished: Finished) -> None:
        self._outcomes[finished.case.key].update({outcome.trial: outcome for outcome in finished.outcomes})
        entry = Entry(case=finished.case, outcomes=finished.outcomes)
        with self._path(finished.case.method.name).open("ab") as file:
            # The line break comes first, so that a line cut short by a crash cannot spoil this one.
            file.write(b"\n" + entry.model_dump_json().encode())

    def _path(self, method: str) -> Path:
        return self._folder / f"{method}.jsonl"

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            for line in file:
                try:
                    entry = Entry.model_validate_json(line)
                except ValidationError as error:
                    if error.errors()[0]["type"] == "json_invalid":
                        continue  # Cut short, so its trials run again.
                    raise ValueError(
                        f"{path} is from another version ({one_line(error)}); use --redo {path.stem}"
                    ) from error
                self._outcomes[entry.case.key].update({each.trial: each for each in entry.outcomes if not each.error})
