"""Emails as mail programs save them."""

import base64
from email.message import EmailMessage

import pytest

WORDS = "Two mugs \u2013 cracked, at our café."
HTML = (
    "<head><title>x</title><style>p {}</style></head><p>Two <b>mu</b>gs &ndash;\n cracked,&nbsp;at our caf&eacute;.</p>"
)
HEAD = b"From: Example Cafe <cafe@example.org>\nSubject: =?utf-8?q?Order_A-1042?=\n"


def mail(body=WORDS, html=None, **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "Example Café <cafe@example.org>", "Order A-1042"
    message.set_content(body, **options)
    if html is not None:
        message.add_alternative(html, subtype="html")
    return message


@pytest.fixture
def read(desk, project):
    def run(content, name="mail.eml"):
        project.write(name, bytes(content))
        return desk.run("read", path=name)

    return run


FORMS = {
    "base64": mail(cte="base64"),
    "quoted-printable": mail(cte="quoted-printable", charset="cp1252"),
    "html only": mail(HTML, subtype="html"),
    "both forms": mail("Please use a program that shows HTML.", HTML),
    "empty html": mail(html="<br>"),
    "bom and crlf": b"\xef\xbb\xbf" + bytes(mail()).replace(b"\n", b"\r\n"),
    "cr": bytes(mail(cte="quoted-printable")).replace(b"\n", b"\r").replace(b"crack", b"cr=\rack"),
    "padded": bytes(mail(cte="quoted-printable")).replace(b"crack", b"cr=  \nack").replace(b"printable", b"printable "),
    "mbox line": b"From cafe@example.org Mon Jan  7 10:00:00 2030\n" + bytes(mail()),
    "no charset": HEAD + b"\n" + WORDS.encode(),
    "narrow label": HEAD + b"Content-Type: text/plain; charset=ISO-8859-1\n\n" + WORDS.encode("cp1252"),
    "unquoted boundary": HEAD + b"Content-Type: multipart/mixed;\n boundary=--=_a\n\n----=_a\n\n" + WORDS.encode() + b"\n----=_a--\n",
    "empty label": HEAD + b'Content-Type: text/plain; charset=""\n\n' + WORDS.encode(),
    "unknown label": HEAD + b"Content-Type: text/plain; charset=X-UNKNOWN\n\n" + WORDS.encode("cp1252"),
    "utf-16": HEAD + b"Content-Type: text/plain; charset=utf-16\nContent-Transfer-Encoding: base64\n\n" + base64.b64encode(WORDS.encode("utf-16")),
    "flowed": HEAD + b"Content-Type: text/plain; format=flowed; delsp=yes\n\n" + WORDS.replace("crack", "crack \n").encode(),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_text(read, form):
    expected = {"sender": "cafe@example.org", "text": f"Order A-1042\n\n{WORDS}", "attachments": []}
    assert read(FORMS[form]).outputs == expected


@pytest.mark.parametrize(
    ("subject", "label", "expected"),
    [
        ("Café".encode("latin-1"), "utf-8", "Café"),
        ("订单 café".encode(), "utf-8", "订单 café"),
        ("订单".encode("gbk"), "X-GBK", "订单"),
        (b"Re: =?gb2312?B?" + base64.b64encode("朱镕".encode("gbk")) + b"?=", "gb2312", "Re: 朱镕"),
        (b"=?utf-8?q?=E8=AE?=\n =?utf-8?q?=A2?=", "utf-8", "订"),
        (b"=?X-UNKNOWN?Q?Caf=E9?=", "utf-8", "Café"),
    ],
)
def test_a_sloppy_subject_is_read(read, subject, label, expected):
    body = "裂了".encode(label.removeprefix("X-"))
    content = b"Subject: %b\nContent-Type: text/plain; charset=%b\n\n%b" % (subject, label.encode(), body)
    assert read(content).outputs["text"] == f"{expected}\n\n裂了"


def test_text_after_a_picture_is_read_and_attachments_are_named(read):
    message = mail()
    message.add_attachment(b"\x89PNG", "image", "png", filename="mug.png", disposition="inline")
    message.add_attachment("Batch B-771.", disposition="inline")
    message.add_attachment("Not this.", filename="notes.txt")
    outputs = read(message).outputs
    assert (outputs["text"], outputs["attachments"]) == (
        f"Order A-1042\n\n{WORDS}\n\nBatch B-771.",
        ["mug.png", "notes.txt"],
    )


def test_plain_text_keeps_lines_that_look_like_headers(read):
    assert read(b"Order: A-1042\r\n\r\nCracked.", "mail.txt").outputs["text"] == "Order: A-1042\n\nCracked."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "holds no text"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "cannot be read as text"),
        ("Cracked".encode("utf-16-le"), "is not text"),
        (HEAD + b"Content-Type: text/plain; charset=X-UNKNOWN\n\n" + "裂了".encode("gbk"), "names no known encoding"),
        (HEAD + b"Content-Type: multipart/mixed; boundary=x\n\nCracked", "its MIME parts are missing"),
        (b"x" * 20_001, "has 20,001 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, content, cause):
    error = read(content).error
    assert (error["code"], cause in error["message"]) == ("BAD_EMAIL", True)
