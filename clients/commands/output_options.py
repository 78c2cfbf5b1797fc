"""Where `estimate` and `subscribe` write their estimates for programs to read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

FORMS = {".csv": "csv", ".jsonl": "json", ".ndjson": "json", ".json": "json"}


@dataclass(frozen=True)
class OutputOptions:
    json: Annotated[bool, typer.Option("--json", help="Write JSON Lines: one estimate on each line.")] = False
    csv: Annotated[bool, typer.Option("--csv", help="Write CSV: one row for each source of each window.")] = False
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a new .csv or .jsonl file.")
    ] = None

    def __post_init__(self) -> None:
        if self.json and self.csv:
            raise ValueError("give --json or --csv, not both")
        if self.output and not self.form:
            raise ValueError(f"end the name {self.output} with .csv or .jsonl, or add --csv or --json")

    @property
    def form(self) -> str | None:
        if self.json or self.csv:
            return "json" if self.json else "csv"
        return FORMS.get(self.output.suffix.lower()) if self.output else None

    @property
    def takes_stdout(self) -> bool:
        return self.output is None and self.form is not None
