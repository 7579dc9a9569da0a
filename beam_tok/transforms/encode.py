"""Encode: records to token ids."""

from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from beam_tok import storage
from beam_tok.errors import BeamTokError
from beam_tok.keywords import Specials
from beam_tok.options import EncodeOptions, check_kept
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.encoding import TOKEN_FIELDS, encode_records
from beam_tok.transforms._beam.guard import add_guards
from beam_tok.transforms._beam.large_arguments import for_workers
from beam_tok.transforms._beam.records import text_records
from beam_tok.transforms._beam.rows import show_records


class Encode(beam.PTransform):
    """Encode records, keeping their windows and timestamps. The resulting rows have a dataset's columns.

    `tokenizer` is a path, a `Tokenizer`, or the output of TrainBpe. A path is read once, as the pipeline is built, so
    every worker uses the same model. With `with_rejects`, the result is a pair of the rows and the bad records.
    """

    def __init__(
        self,
        tokenizer: storage.PathLike | Tokenizer | beam.PCollection | None = None,
        *,
        bos: bool = False,
        eos: bool = False,
        specials: Specials | None = None,
        keep_columns: Sequence[str] = (),
        text_field: str = "text",
        id_field: str = "id",
        with_rejects: bool = False,
    ) -> None:
        super().__init__()
        self.tokenizer, self.options = tokenizer, EncodeOptions(bos=bos, eos=eos, specials=specials)
        self.keep_columns, self.text_field, self.id_field = check_kept(keep_columns, text_field), text_field, id_field
        self.with_rejects = with_rejects

    def expand(self, rows: Any) -> Any:
        tokenizer = self.tokenizer
        if isinstance(rows, dict):  # Beam YAML has no side inputs, so there the tokenizer comes as a second input.
            rows, tokenizer = rows.get("rows"), rows.get("tokenizer", tokenizer)
        if rows is None or tokenizer is None:
            raise BeamTokError('Encode needs a tokenizer: as its argument, or as an input "tokenizer" beside "rows"')
        records = text_records(rows, text_field=self.text_field, id_field=self.id_field, keep=self.keep_columns)
        records = encode_records(records, for_workers(tokenizer, rows.pipeline), self.options)
        guards = add_guards(records.batches, records.accounts, with_rejects=self.with_rejects, judge_rate=False)
        records = records._replace(guards=records.guards + guards)
        return show_records(records, TOKEN_FIELDS | {"tokenizer": str}, with_rejects=self.with_rejects)
