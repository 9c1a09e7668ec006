"""This program reads one file on standard input, and writes it in a form that a model accepts.

Decoders are C code that reads untrusted bytes. They run in a process of their own, so a crash, a hang or a
leak affects only that file. Each library is imported only for a file of its kind.
"""

import io
import os
import re
import resource
import sys
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from newt_runner.files.converted import Converted, Wanted
from newtcore.codec import clean, encode, restore

if TYPE_CHECKING:
    from PIL import Image

_MEMORY_BYTES = 1 << 30
_MAX_PIXELS = 80_000_000  # At most this many are decoded. A JPEG is scaled down while it is decoded.
_MAX_DECLARED_PIXELS = 260_000_000
_PNG_BYTES = 1 << 20
_MAX_COLUMNS = 6
_NATIVE_PAGES = 100  # Hosts refuse a PDF with more pages.
_MAX_TEXT_CHARS = 32 << 20
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "HEIF", "AVIF", "TIFF", "BMP")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_LONE_RETURN = re.compile(r"\r(?!\n)")  # Excel for Mac may end a CSV's lines with a lone CR.
_UNKNOWN_FORMAT = (
    "its format is not supported. Those that are supported are common images, PDF, plain text, CSV, "
    "and recordings in OGG, M4A, MP3, WAV, WebM or FLAC"
)

# A file's declared type is often wrong, so its first bytes decide.
_SIGNATURES = {
    "image": rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0"
    rb"|....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])",
    # A PDF may have other bytes before `%PDF-`. It must then end with `%%EOF`, so that a text which only
    # mentions `%PDF-` does not match.
    "application/pdf": rb"(\xef\xbb\xbf)?\s*%PDF-|(?>.{0,1024}?%PDF-).*%%EOF\s{0,8}\Z",
    "audio/ogg": rb"OggS\0",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    # A video has the same container, so only its video track tells it apart.
    "audio/mp4": rb"....ftypM4[AB] |....ftyp(?!.*hdlr.{8}vide)",
    "audio/webm": rb"\x1aE\xdf\xa3(?!.{0,4096}V_(VP|AV1|MPEG))",
    "audio/flac": rb"fLaC[\0\x80]",
}


def convert(data: bytes, wanted: Wanted) -> Converted:
    if not data:
        return Converted(problem="it is empty, or no longer stored")
    kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if kind is None:
        return _text(data, wanted)
    if kind == "image":
        return _image(data, wanted)
    if kind == "application/pdf":
        return _pdf(data, wanted)
    return Converted(kind, _sendable(data, wanted))


def _sendable(data: bytes, wanted: Wanted) -> str:
    return b64encode(data).decode() if len(data) <= wanted.data_bytes else ""


def _text(data: bytes, wanted: Wanted) -> Converted:
    guess = None
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:  # UTF-8 comes first, since a guess can misread even valid UTF-8.
        import chardet

        # The detector reads only the start of its input, so we give it the text from just before the first
        # bad byte. Rounding the offset keeps UTF-16 aligned.
        telling = data[max(error.start - 1000, 0) // 4 * 4 :]
        era = chardet.EncodingEra.MODERN_WEB
        guess = chardet.detect(telling, encoding_era=era, prefer_superset=True)["encoding"]
        text = data.decode(guess, errors="replace") if guess else ""
    if text.count("\0") * 10 >= len(text):  # Some text exports pad a field with a few NULs.
        return Converted(problem=_UNKNOWN_FORMAT)
    text = _LONE_RETURN.sub("\n", text[: wanted.text_chars])
    return Converted(text=clean(text), guessed_encoding=guess or "")


def _image(data: bytes, wanted: Wanted) -> Converted:
    try:
        return _redrawn(data, wanted)
    except OSError:
        if not data.startswith(_JPEG_START):
            raise
    # Some cameras and scanners leave out the end marker. Pillow's LOAD_TRUNCATED_IMAGES would add it too,
    # but would also hide every error of the decoder, and the model would get a blank picture.
    return _redrawn(data + _JPEG_END, wanted, may_be_cut=True)


def _redrawn(data: bytes, wanted: Wanted, may_be_cut: bool = False) -> Converted:
    from pi_heif import register_heif_opener
    from PIL import Image, ImageFile, ImageOps
    from PIL.ExifTags import Base

    register_heif_opener()
    Image.MAX_IMAGE_PIXELS = None  # The limits here are checked instead.
    # While the header is read, this option forgives a wrong checksum in a PNG's metadata, as viewers do.
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS)
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False
    was_png, (width, height) = image.format == "PNG", image.size
    short, long = sorted(image.size)
    # Scaled whole, a long screenshot would be too narrow to read. Its columns make roughly a square.
    is_long = long > wanted.image_edge and long >= 4 * short
    columns = min(round((long / short) ** 0.5), _MAX_COLUMNS) if is_long else 1
    edge = wanted.image_edge * columns
    scale = min(edge / long, 1)
    image.draft("RGB", (max(int(width * scale), 1), max(int(height * scale), 1)))
    if width * height > _MAX_DECLARED_PIXELS or image.width * image.height > _MAX_PIXELS:
        return Converted(problem=f"the image is too large, at {width} by {height} pixels")
    if may_be_cut:
        last_row = image.crop((0, image.height - 1, *image.size)).tobytes()
        if set(last_row) <= {127, 128}:  # The decoder paints what is missing of a JPEG in middle grey.
            raise OSError("the JPEG ends before its last row")
    if image.mode.startswith("I;16"):  # Converting it as it is would clip nearly every grey to white.
        image = image.convert("I").point(lambda value: value / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    image.thumbnail((edge, edge))
    # Only the pixels go into the new image, so metadata such as the place, time and device is dropped.
    bare = Image.new("RGB", image.size, "white")
    bare.paste(image, mask=image if mode == "RGBA" else None)
    # Cameras write faulty metadata, at which Pillow raises errors of many kinds. The pixels are still good.
    with suppress(Exception):
        bare.getexif()[Base.Orientation] = image.getexif().get(Base.Orientation, 1)
        bare = ImageOps.exif_transpose(bare)
    note = ""
    if is_long and bare.height > bare.width:
        bare = _in_columns(bare, columns)
        note = (
            f"(This tall image is cut into {columns} columns, which overlap and go from left to right. "
            "Small text may be unreadable.)"
        )
    bare.thumbnail((wanted.image_edge, wanted.image_edge))
    if was_png:  # JPEG would blur the text of a screenshot.
        bare.save(written := io.BytesIO(), "PNG")
        if written.tell() <= _PNG_BYTES:
            return Converted("image/png", _sendable(written.getvalue(), wanted), note=note)
    bare.save(written := io.BytesIO(), "JPEG", quality=85)
    return Converted("image/jpeg", _sendable(written.getvalue(), wanted), note=note)


def _in_columns(image: "Image.Image", columns: int) -> "Image.Image":
    """Cut the image into columns that stand side by side. They overlap, so that no line of text is split."""
    from PIL import Image

    gap, overlap = image.width // 50, image.width // 10
    step = -((overlap - image.height) // columns)
    sheet = Image.new("RGB", ((image.width + gap) * columns - gap, step + overlap), "grey")
    for column in range(columns):
        sheet.paste(image, ((image.width + gap) * column, -step * column))
    return sheet


def _pdf(data: bytes, wanted: Wanted) -> Converted:
    import pypdfium2

    from newt_runner.files.pdf_entries import entries

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            return Converted(problem="the PDF is encrypted, and needs a password")
        raise
    document.init_forms()
    # Hosts refuse even an encrypted PDF that opens without a password.
    native = len(document) <= _NATIVE_PAGES and pypdfium2.raw.FPDF_GetSecurityHandlerRevision(document) < 0
    sent = _sendable(data, wanted) if native else ""
    pages, chars, text_bytes, has_text = [], 0, 0, False
    for number, page in enumerate(document, 1):
        if (enough := chars > (wanted.text_chars or _MAX_TEXT_CHARS)) and not sent:
            break
        printed = page.get_textpage().get_text_bounded().strip()
        text = clean("\n".join([printed, *entries(page)]).replace("\r\n", "\n").strip())
        page.close()
        text_bytes += len(text.encode())
        has_text = has_text or bool(text)
        if not enough:
            pages.append(f"[page {number}]\n{text or '(This page has no text. It may be a scan.)'}")
            chars += len(pages[-1])
    if not has_text:
        problem = "the PDF has no text, and may be a scan"
        return Converted("application/pdf", sent, pages=len(document), problem=problem)
    return Converted("application/pdf", sent, "\n".join(pages), len(document), text_bytes)


def main() -> None:
    os.nice(10)
    with suppress(OSError):  # If memory runs out, Linux should end this process, and not the runner.
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold the person's file.
    with suppress(ValueError):  # macOS takes no such limit, and a lower one may be set already.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    converted = convert(sys.stdin.buffer.read(), restore(sys.argv[1].encode(), Wanted))
    sys.stdout.buffer.write(encode(converted))


if __name__ == "__main__":
    main()
