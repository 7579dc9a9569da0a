"""Common Crawl's WET files.

A record is the text of one page, with the fields `text`, `id`, `url` and its WARC headers.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from beam_tok.corpus.batch import RAW_KEPT, Parsed, Unreadable, too_large
from beam_tok.corpus.columns import Survey, Types
from beam_tok.corpus.fields import FieldPicker
from beam_tok.corpus.formats.parsing import Record, parse_records, survey_records
from beam_tok.corpus.shards import Slice
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions

_NOTES = ("warcinfo", "metadata")  # These kinds of record describe the crawl, and hold no page.


def read(file: BinaryIO, _piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    picker = FieldPicker.of(options.text_fields, options.id_field, kept)
    return parse_records(_records(file, picker, options), options, kept, "record", picker)


def survey(file: BinaryIO, _piece: Slice, options: ReadOptions) -> Iterator[Survey]:
    picker = FieldPicker.of(options.text_fields, options.id_field, options.keep_columns)
    return survey_records(_records(file, picker, options), options)


def _records(file: BinaryIO, picker: FieldPicker, options: ReadOptions) -> Iterator[Record]:
    limit = int(options.max_record_size)
    for number, (headers, size, body) in enumerate(_pages(file, limit)):
        try:
            if size > limit:
                raise Unreadable(too_large(limit))
            own = {"text": body.decode(), "id": headers.get("WARC-Record-ID"), "url": headers.get("WARC-Target-URI")}
            yield Record(number, picker.pick(headers | own))
        except (Unreadable, UnicodeDecodeError) as error:
            yield Record(
                number, None, str(error) if isinstance(error, Unreadable) else "not valid UTF-8", body[:RAW_KEPT]
            )


def _pages(file: BinaryIO, limit: int) -> Iterator[tuple[dict[str, Any], int, bytes]]:
    """Yield each page's headers, size and bytes. Only the start of a page is kept if it is over the limit."""
    records = ArchiveIterator(file, no_record_parse=True, arc2warc=False)
    records.INC_RECORD = ""  # warcio would print this warning for a wrong length. It is raised below instead.
    try:
        for record in records:
            size = record.length
            if not size and record.rec_headers.get_header("Content-Length") != "0":
                raise BeamTokError("it is cut short or damaged: a record has no Content-Length")
            if record.rec_type not in ("conversion", *_NOTES):
                raise BeamTokError(f"it holds {record.rec_type} records, so it is a WARC of raw pages, not text")
            body = record.raw_stream.read(size if size <= limit else RAW_KEPT)
            records.read_to_end()
            if record.raw_stream.limit or records.err_count:
                raise BeamTokError("it is cut short or damaged: a record is not as long as its Content-Length says")
            if record.rec_type not in _NOTES:
                yield dict(record.rec_headers.headers), size, body
    except ArchiveLoadFailed as error:
        raise BeamTokError(f"it is not a WET file, or is damaged: {str(error)[:100]}") from None
