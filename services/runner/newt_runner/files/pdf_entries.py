"""What a person has filled in or typed onto a PDF is kept in annotations, apart from the page's text."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial

from pypdfium2 import PdfPage, raw


def entries(page: PdfPage) -> list[str]:
    """Return a line for each filled field and each note. The document's forms must be initialised."""
    # Each button of a group repeats the group's name and value.
    return list(dict.fromkeys(line for line in _lines(page) if line))


def _lines(page: PdfPage) -> Iterator[str]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        shown = not raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
        if shown and kind == raw.FPDF_ANNOT_WIDGET and page.formenv:
            name = _string(partial(raw.FPDFAnnot_GetFormFieldName, page.formenv, annotation))
            value = _string(partial(raw.FPDFAnnot_GetFormFieldValue, page.formenv, annotation))
            yield value and f"[field {name}] {value}"
        elif shown and kind in (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_TEXT):
            note = _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
            yield note and f"[note] {note}"
        raw.FPDFPage_CloseAnnot(annotation)


def _string(write: Callable[[object, int], int]) -> str:
    """Call a PDFium function twice: for the size of its UTF-16 text, and then for the text."""
    buffer = (raw.FPDF_WCHAR * (write(None, 0) // 2))()
    write(buffer, ctypes.sizeof(buffer))
    return bytes(buffer).decode("utf-16-le", errors="replace").removesuffix("\0").strip()
