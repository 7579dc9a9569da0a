"""ExportTokens: a dataset to the files that a trainer reads."""

from typing import Any, Literal

import apache_beam as beam

from beam_tok import storage
from beam_tok.dataset.export.folder import check_target
from beam_tok.dataset.export.steps import Export, run_export
from beam_tok.dataset.staging import new_staging
from beam_tok.options import ExportOptions
from beam_tok.transforms._beam.executor import BeamSteps, local_threads
from beam_tok.transforms._beam.shipping import require_reachable


class ExportTokens(beam.PTransform):
    """Write a dataset as Megatron's files, or as packed rows. The result is a collection of the export's one index.

    Apply it to the pipeline, or to the output of WriteTokens or UpdateDataset to export once that has finished.
    """

    def __init__(
        self,
        dataset: storage.PathLike,
        output: storage.PathLike,
        *,
        to: Literal["megatron", "packed"],
        length: int | None = None,
        shuffle: int | None = None,
        validation: float = 0,
        overwrite: bool = False,
    ) -> None:
        super().__init__()
        options, folder = (
            ExportOptions(to=to, length=length, shuffle=shuffle, validation=validation),
            storage.canonical(output),
        )
        self.export, self.overwrite = (
            Export(storage.canonical(dataset), folder, new_staging(folder), options),
            overwrite,
        )

    def expand(self, after: Any) -> beam.PCollection:
        pipeline, export = after.pipeline, self.export
        require_reachable(pipeline, export.dataset, export.output)
        check_target(export.output, export.dataset, overwrite=self.overwrite)
        start = pipeline | beam.Impulse()
        if isinstance(after, beam.PCollection):
            start |= "Wait" >> beam.Map(lambda impulse, _finished: impulse, beam.pvalue.AsIter(after))
        if threads := local_threads(pipeline):
            return start | "Export" >> beam.FlatMap(lambda impulse: run_export(threads, export, [impulse]))
        return run_export(BeamSteps(), export, start)
