"""The runner sends its converter process a `Wanted`, and gets back a `Converted`."""

from newtcore.codec import Value


class Wanted(Value, frozen=True):
    image_edge: int = 1568  # An image's longer side has at most this many pixels.
    data_bytes: int = 0  # Larger media come back without their data.
    text_chars: int | None = None  # The converter may drop the text after this many characters.


class Converted(Value, frozen=True):
    media_type: str = ""  # It is the type of `data`, found from the content. It is empty for plain text.
    data: str = ""  # This is what a model may be sent, in base64.
    text: str = ""
    pages: int = 0  # This and `text_bytes` measure the whole of a PDF that has `data`.
    text_bytes: int = 0
    guessed_encoding: str = ""
    note: str = ""  # It tells the model how the picture in `data` was rearranged.
    problem: str = ""  # It says why the file, or a PDF's text, could not be read.
