LOCATIONS = [
    "data",
    "./sub//data",
    "sub/../in",
    "blob",
    "out",
    "up/secret",
    "up/m/data",
    "twin/data",
    "sub/top/secret",
    "../secret",
    "loop",
    "pipe",
    "sub",
]
THREE_FLOATS, THROUGH_LINK = 12, 0x80


def seeds():
    for location in LOCATIONS:
        for options in (THREE_FLOATS, THREE_FLOATS | THROUGH_LINK):
            yield bytes([options]) + f"location={location}\noffset=8\nlength=12\n\nlocation=data".encode()
    yield bytes([THREE_FLOATS]) + b"checksum=0\noffset=188\nlocation=data\n\nlocation=in\noffset=189"
