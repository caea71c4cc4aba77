"""The models that the tests serve, and requests for them without the stock client."""

from speech.tiny import END, FIRST_TIME, Toy

PATH = "/v1/audio/transcriptions"
FORM = {"Content-Type": "multipart/form-data; boundary=cut"}


def at(seconds):
    return FIRST_TIME + round(seconds * 50)


SCRIPT = (at(0.5), *b" a<b&\n\nc", at(2.46), at(3), *b" x-->y.", at(12.02), END)
TOYS = {
    "merged": Toy(),
    "separate": Toy("separate"),
    "no-past": Toy("no-past"),
    "genai": Toy("genai"),
    "hub": Toy(bins=128),
    "english": Toy(is_multilingual=False),
    "scripted": Toy(script=SCRIPT),
    "unsure": Toy(gain=0.1),
    "endless": Toy("no-past", stutter=100, context=200),  # every window takes its longest
    "silent": Toy(gain=0.1, hush=50),
    "whispering": Toy(hush=50),
}


def form_of(*fields, **named):
    parts = [
        f'--cut\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()
        + (value if isinstance(value, bytes) else str(value).encode())
        for name, value in [*fields, *named.items()]
    ]
    return b"\r\n".join([*parts, b"--cut--\r\n"])


def post(client, *fields, **named):
    return client.request("POST", PATH, form_of(*fields, **named), FORM)
