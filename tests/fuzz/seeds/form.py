FORM = (
    b'multipart/form-data; a="b;\\"c"; boundary="cut"\n'
    b'preamble\r\n--cut\r\nContent-Disposition: form-data; filename="a\\".wav"; name=file\r\nA: b\r\n\r\n'
    b"RIFF\0\r\n--cutlery\r\n--cut \r\n"
    b'content-disposition: form-data; name="empty"\r\n\r\n--cut\r\n'
    b'Content-Disposition: form-data; name="model"\r\n\r\nwhisper\r\n--cut--\r\n'
)


def seeds():
    for form in (FORM, FORM.replace(b"\r", b"")):
        for size in range(len(form), 40, -3):
            yield form[:size]
