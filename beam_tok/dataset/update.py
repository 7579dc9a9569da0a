"""A request to bring a dataset up to date with its input files."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from beam_tok import storage
from beam_tok.corpus.batch import TokenSettings
from beam_tok.corpus.shards import find_shards
from beam_tok.dataset.run import Run
from beam_tok.dataset.settings import READING
from beam_tok.dataset.staging import new_staging
from beam_tok.dataset.unnamed import holds_unnamed_rows, mixing_error
from beam_tok.options import EncodeOptions, ReadOptions, check_rate


@dataclass(frozen=True, kw_only=True)
class Update:
    inputs: list[str]
    reading: ReadOptions
    encode: EncodeOptions
    run: Run
    # With `--watch`, inputs may be missing, and a file that has just changed waits for a later pass.
    watching: bool = False

    @staticmethod
    def of(
        inputs: list[str],
        dataset: storage.PathLike,
        *,
        bos: bool = False,
        eos: bool = False,
        specials: str | None = None,
        prune: bool = False,
        overwrite: bool = False,
        max_unk_rate: float | None = None,
        watching: bool = False,
        **reading: Any,
    ) -> Update:
        folder, max_unk_rate = storage.canonical(dataset), check_rate("max_unk_rate", max_unk_rate)
        run = Run(
            dataset=folder, staging=new_staging(folder), overwrite=overwrite, prune=prune, max_unk_rate=max_unk_rate
        )
        encode = EncodeOptions(bos=bos, eos=eos, specials=specials)
        return Update(inputs=inputs, reading=ReadOptions(**reading), encode=encode, run=run, watching=watching)

    def wanted(self, token_settings: TokenSettings | None) -> dict[str, Any]:
        """The settings that the dataset must have. `token_settings` is None if the tokenizer is not trained yet."""
        reading = {name: getattr(self.reading, name) for name in READING}
        return (
            (token_settings._asdict() if token_settings else {})
            | reading
            | {"columns": sorted(self.reading.keep_columns)}
        )

    def begin(self, token_settings: TokenSettings | None, *, dry_run: bool = False) -> Run:
        listing = find_shards(self.inputs, self.reading, required=not self.watching)
        begin = partial(self.run.begin, self.wanted(token_settings), listing, self.reading)
        if holds_unnamed_rows(self.run) and begin(dry_run=True).plan.to_encode:
            raise mixing_error(self.run)
        run = begin(dry_run=dry_run)
        if self.watching:
            plan = run.plan
            plan.new, plan.changed = ([shard for shard in group if shard.settled] for group in (plan.new, plan.changed))
        return run
