"""What the converter makes of a file."""

import io
from base64 import b64decode
from random import Random

import pypdfium2
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from newt_runner.files.convert import convert
from newt_runner.files.converted import Wanted
from newtapi.files import File
from newtcore.prompt.layers import Prompt
from newtcore.prompt.messages import Media, Message
from newtcore.prompt.worst_case import PromptSize
from support.files import HEIC, LOCKED_PDF, MP3, OGG, pdf, photo

WANTED = Wanted(image_edge=100, data_bytes=1 << 20)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIC"])
def test_an_image_is_upright_scaled_and_without_metadata(kind):
    original = HEIC if kind == "HEIC" else photo(kind=kind, rotated=True)
    data = b64decode(convert(original, WANTED).data)
    image = Image.open(io.BytesIO(data))
    assert image.size == (50, 100)
    assert image.getpixel((25, 10))[0] > 200 > image.getpixel((25, 90))[0]
    assert b"SecretPhone" in original
    assert b"SecretPhone" not in data


def test_only_an_image_that_is_tall_when_upright_is_cut_into_columns():
    tall = convert(photo((900, 100), rotated=True), WANTED)
    image = Image.open(io.BytesIO(b64decode(tall.data)))
    assert "3 columns" in tall.note and 90 < min(image.size) <= max(image.size) == 100
    assert image.getpixel((15, 50))[0] > 200 > image.getpixel((85, 50))[0]
    wide = convert(photo((900, 100)), WANTED)
    assert not wide.note and Image.open(io.BytesIO(b64decode(wide.data))).size == (100, 11)


def test_faulty_metadata_does_not_hide_a_photo():
    exif = Image.Exif()
    exif[0x0112], exif[0x011A] = 6, 72.0
    resolution_as_text = exif.tobytes().replace(b"\1\x1a\0\5", b"\1\x1a\0\2")
    for kind, faulty, size in (
        ("JPEG", resolution_as_text, (20, 40)),
        ("PNG", b"Exif\0\0nonsense", (40, 20)),
    ):
        Image.new("RGB", (40, 20)).save(written := io.BytesIO(), kind, exif=faulty)
        assert Image.open(io.BytesIO(b64decode(convert(written.getvalue(), WANTED).data))).size == size


def saved(kind, mode="RGB", **options):
    """The image is noise, with a last corner of the grey that a decoder gives to missing pixels."""
    image = Image.frombytes("L", (300, 200), Random(0).randbytes(300 * 200))
    image.paste(128, (256, 160, 300, 200))
    image.convert(mode).save(written := io.BytesIO(), kind, **options)
    return written.getvalue()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_no_end_marker_but_must_reach_its_last_row(mode, progressive):
    whole = saved("JPEG", mode, progressive=progressive)
    assert convert(whole[:-2], WANTED) == convert(whole, WANTED)
    with pytest.raises(OSError, match="last row"):
        convert(whole[: whole.index(b"\xff\xda") + 200], WANTED)


def test_a_png_may_have_a_wrong_checksum_in_its_metadata_but_may_not_be_cut():
    (metadata := PngInfo()).add_text("Software", "Painter")
    whole = saved("PNG", pnginfo=metadata)
    assert convert(whole.replace(b"Painter", b"Cropper"), WANTED) == convert(whole, WANTED)
    with pytest.raises(OSError, match="truncated"):
        convert(whole[: len(whole) // 2], WANTED)


def test_too_many_pixels_are_not_decoded():
    Image.new("1", (10_000, 9000)).save(written := io.BytesIO(), "PNG")
    assert "10000 by 9000 pixels" in convert(written.getvalue(), WANTED).problem


def test_a_pdf_gives_its_text_or_says_why_not():
    assert convert(pdf("Total 42"), WANTED).text == "[page 1]\nTotal 42"
    assert convert(b"Notice\r\n" + pdf("Total 42"), WANTED).text == "[page 1]\nTotal 42"
    assert convert(b"It starts with %PDF-1.4", WANTED).text == "It starts with %PDF-1.4"
    assert "scan" in convert(pdf(""), WANTED).problem
    assert "encrypted" in convert(LOCKED_PDF, WANTED).problem


def test_a_pdfs_text_has_what_was_filled_in_or_typed_onto_it():
    annotations = [
        "/Subtype/Widget/FT/Tx/T(name)/V(Jos\\351)",
        "/Subtype/Widget/FT/Tx/T(left blank)",
        "/Subtype/Widget/FT/Tx/T(hidden)/V(7)/F 2",
        "/Subtype/FreeText/Contents(Paid in cash)",
    ]
    text = convert(pdf("Claim", annotations), WANTED).text
    assert text == "[page 1]\nClaim\n[field name] José\n[note] Paid in cash"


def test_lines_may_end_with_a_carriage_return_alone():
    assert convert(b"a,b\r1,2\r", WANTED).text == "a,b\n1,2\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_as_spreadsheets_save_it(encoding):
    text = "name;city;price\r\nJosé;Zürich;12 €\r\n"
    assert convert(text.encode(encoding), WANTED).text == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Fecha;Cliente;Importe\r\n2026-01-02;Muñoz;£5\r\n2026-01-03;García;9\r\n"),
        ("cp1252", "nome,cidade\r\nJoão,São Paulo\r\nConceição,Belém\r\n"),
        ("cp1250", "imię;miasto\r\nPaweł;Łódź\r\nMałgorzata;Gdańsk\r\n"),
        ("cp1251", "1;2\r\n" * 50_000 + "имя;город\r\nИван;Москва\r\nОльга;Казань\r\n"),  # noqa: RUF001
    ],
    ids=["spanish", "portuguese", "polish", "late russian"],
)
def test_a_windows_code_page_is_guessed_and_said_to_be(encoding, text):
    converted = convert(text.encode(encoding), WANTED)
    assert converted.text[-100:] == text[-100:]
    assert converted.guessed_encoding


def test_a_recording_is_known_by_its_content_and_a_video_is_none():
    m4a = b"\0\0\0\x18ftypmp42" + bytes(12) + b"hdlr" + bytes(8)
    found = [convert(data, WANTED).media_type for data in (OGG, MP3, m4a + b"soun", m4a + b"vide")]
    assert found == ["audio/ogg", "audio/mpeg", "audio/mp4", ""]


def test_valid_utf_8_is_never_taken_for_another_encoding():
    text = "name,city\nGuda 👩\u200d🔧 ✅,Zürich\nAnaïs,Besançon\nSøren,Århus\n"
    assert convert(text.encode(), WANTED).text == text


def test_a_pdf_is_reserved_by_its_pages_and_not_by_its_size():
    one, many = pypdfium2.PdfDocument(pdf("Total 42")), pypdfium2.PdfDocument.new()
    many.import_pages(one, [0] * 100)
    many.save(written := io.BytesIO())
    converted = convert(written.getvalue(), Wanted(data_bytes=1 << 20, text_chars=20))
    assert (converted.pages, converted.text_bytes) == (100, 800)

    def worst(size, pages):
        media = Media(
            File("file_1", "a.pdf", "application/pdf", size), "application/pdf", "", size, "", pages
        )
        return PromptSize(Prompt(b"", "", (), (Message("user", (), media=media),)), ["claude"]).most_tokens()

    assert worst(20_000, pages=100) > 100 * 3000  # Anthropic gives that as the usual cost of a page.
    assert worst(5 << 20, pages=1) < 10_000
