import io

from PIL import Image

KINDS = [
    ("JPEG", "RGB", {}),
    ("JPEG", "CMYK", {"progressive": True}),
    ("PNG", "RGBA", {}),
    ("PNG", "P", {}),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {}),
    ("WEBP", "RGB", {"lossless": True}),
    ("BMP", "P", {}),
    ("PPM", "L", {}),
]


def seeds():
    for kind, mode, options in KINDS:
        for orientation, size in ((1, (1, 1)), (3, (40, 3)), (6, (9, 14)), (7, (2, 70))):
            picture = Image.radial_gradient("L").resize(size)
            picture = Image.merge("RGBA", [picture] * 4).convert(mode)
            exif = Image.Exif()
            exif.endian = "<>"[orientation % 2]
            exif.update({0x10F: "a camera", 0x112: orientation})
            file = io.BytesIO()
            picture.save(file, kind, exif=exif, **options)
            yield file.getvalue()
