"""A request to bring a dataset up to date with its inputs, as the launcher and the workers both carry it out."""

from dataclasses import dataclass

from beam_tok.corpus.shards import find_shards
from beam_tok.dataset import ledger
from beam_tok.dataset.plan import Plan, make_plan
from beam_tok.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Update:
    inputs: list[str]
    dataset: str
    reading: ReadOptions
    eos: bool = False
    prune: bool = False
    overwrite: bool = False
    watching: bool = False  # then inputs may be missing, and files that have only just changed must wait

    def plan(self, fingerprint: str | None) -> tuple[Plan, ledger.Contents]:
        """What would be done with this tokenizer, or with one yet to be trained. Nothing is written."""
        shards = find_shards(self.inputs, self.reading, required=not self.watching)
        wanted = self.reading.row_settings | {"eos": self.eos, "columns": sorted(self.reading.keep_columns)}
        wanted |= {"tokenizer": fingerprint} if fingerprint else {}
        exists = ledger.check_settings(self.dataset, {} if self.overwrite else wanted)
        contents = ledger.read_contents(self.dataset) if exists and not self.overwrite else ledger.Contents({}, [])
        plan = make_plan(contents, shards, self.reading)
        if self.watching:
            plan.new, plan.changed = ([s for s in group if s.settled] for group in (plan.new, plan.changed))
        return plan, contents

    def begin(self, plan: Plan) -> None:
        """Do all of the plan but the encoding."""
        ledger.mark_unfinished(self.dataset)
        if self.overwrite:
            ledger.clear(self.dataset)
        plan.update_ledger(self.dataset, prune=self.prune)
