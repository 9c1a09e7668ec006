"""Small files of each kind, made here."""

import io
from base64 import b64decode

from PIL import Image

OGG = b"OggS\0\2" + bytes(22) + b"OpusHead"
MP3 = b"ID3\4" + bytes(32)


def photo(size=(400, 200), kind="JPEG", rotated=False):
    """Its left half is red. With `rotated`, a tag says that this half is the top."""
    image = Image.new("RGB", size, "blue")
    image.paste("red", (0, 0, size[0] // 2, size[1]))
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = "SecretPhone", 6 if rotated else 1
    image.save(written := io.BytesIO(), kind, exif=exif)
    return written.getvalue()


def pdf(text, annotations=()):
    stream = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET"
    listed = " ".join(f"{number} 0 R" for number, _ in enumerate(annotations, 6))
    form = f"/AcroForm<</Fields[{listed}]>>" if annotations else ""
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R/Annots[{listed}]"
        "/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *(f"<</Type/Annot/Rect[20 20 200 40]{annotation}>>" for annotation in annotations),
    ]
    size = len(objects) + 1
    body, table = "%PDF-1.4\n", f"xref\n0 {size}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer<</Root 1 0 R/Size {size}>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


# Neither can be written without another library. The first is a rotated `photo`.
HEIC = b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA"
    "ADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAAJUAAgAAAAACWgABAAAAAAAAADwAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAA"
    "AAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAA"
    "kAAAAAAAPPAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAPLoCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwA8oAyIDJZb"
    "qSSmubgIaDAgAAADAyAAAAMAIWIAAQAHRAHBcrBiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAAGQAAAAyAAAABBw"
    "aXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAANlt"
    "ZGF0AAAAkSgBrxMhuFk45qhw0//+JpR//Trnh+nl0tJ5vZDua7O2YEUtu6oN3Dj/tahHmez/hYC6SwpjSz7PgAH6AAYgAGZAowIp"
    "bSgAAEaN4NYnkYwAAAMAAAMAAsaTAADHAAc1dLrEQAAAAwAAAwACTsoJwAAAAwAAAwAAAwAAAwAAAwAPfvAAAAMAAAMAAAMAAAMA"
    "loAAAAAGRXhpZgAATU0AKgAAAAgAAgEPAAIAAAAMAAAAJgESAAMAAAABAAYAAAAAAABTZWNyZXRQaG9uZQA="
)
LOCKED_PDF = b64decode(
    "JVBERi0xLjMKJeLjz9MKMSAwIG9iago8PAovUHJvZHVjZXIgPDZhYWQ4NTBkNmQ+Cj4+CmVuZG9iagoyIDAgb2JqCjw8Ci9UeXBl"
    "IC9QYWdlcwovQ291bnQgMQovS2lkcyBbIDQgMCBSIF0KPj4KZW5kb2JqCjMgMCBvYmoKPDwKL1R5cGUgL0NhdGFsb2cKL1BhZ2Vz"
    "IDIgMCBSCj4+CmVuZG9iago0IDAgb2JqCjw8Ci9UeXBlIC9QYWdlCi9SZXNvdXJjZXMgPDwKPj4KL01lZGlhQm94IFsgMC4wIDAu"
    "MCA5IDkgXQovUGFyZW50IDIgMCBSCj4+CmVuZG9iago1IDAgb2JqCjw8Ci9WIDIKL1IgMwovTGVuZ3RoIDEyOAovUCA0Mjk0OTY3"
    "MjkyCi9GaWx0ZXIgL1N0YW5kYXJkCi9PIDw5ZDhlZGRiODAyY2FmNmQ4NGFjZDMzOTdkOWRjNWE5MzY1ZTNhMGYzZTYzMDRkOWIw"
    "N2U4YjI5N2U5MGI1Yzk0PgovVSA8MjJmYjQ2OTIxMjJjYWMyOTRhYzUxNzNiMmE1YmQ2OTEyOGJmNGU1ZTRlNzU4YTQxNjQwMDRl"
    "NTZmZmZhMDEwOD4KPj4KZW5kb2JqCnhyZWYKMCA2CjAwMDAwMDAwMDAgNjU1MzUgZiAKMDAwMDAwMDAxNSAwMDAwMCBuIAowMDAw"
    "MDAwMDU5IDAwMDAwIG4gCjAwMDAwMDAxMTggMDAwMDAgbiAKMDAwMDAwMDE2NyAwMDAwMCBuIAowMDAwMDAwMjU3IDAwMDAwIG4g"
    "CnRyYWlsZXIKPDwKL1NpemUgNgovUm9vdCAzIDAgUgovSW5mbyAxIDAgUgovSUQgWyA8MTJkZDI1OTdiM2ExNjI1NjcwOGNkMWY4"
    "YjNjOTBkZTU+IDwxMmRkMjU5N2IzYTE2MjU2NzA4Y2QxZjhiM2M5MGRlNT4gXQovRW5jcnlwdCA1IDAgUgo+PgpzdGFydHhyZWYK"
    "NDcyCiUlRU9GCg=="
)
