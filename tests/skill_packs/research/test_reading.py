"""Reports as people save them."""

import pytest

from pdfkit import pdf

TEXT = "Café sales rose 12%.\nWe say buy."


@pytest.fixture
def read(skill, project):
    def run(name, content):
        project.write(name, content)
        return skill("read", folder=str(project.root), name=name, size=4000)

    return run


@pytest.mark.parametrize(
    "saved", ["\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace("\n", "\r"), TEXT + "\n\n"]
)
def test_a_mark_or_other_line_ends_change_nothing(read, saved):
    assert read("a.md", saved.encode()).outputs["parts"] == [{"source": "a.md", "place": "a.md", "text": TEXT}]


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_that_opens_is_read_and_its_pages_without_text_are_named(read, password):
    outputs = read("a.PDF", pdf("Sales rose.", "", "We say buy.", password=password)).outputs
    assert outputs["parts"][0]["text"].split() == "Sales rose. We say buy.".split()
    assert outputs["gaps"] == ["a.PDF: no text on page 2. If that is a scan, run OCR on it."]


UNREADABLE = {
    "scan.pdf": (pdf("", ""), "NO_TEXT"),
    "garbled.pdf": (pdf(r"\001\003\004\005\006"), "NO_TEXT"),
    "locked.pdf": (pdf("Sales rose.", password="secret"), "ENCRYPTED"),
    "torn.pdf": (pdf("Sales rose.")[:200], "BAD_PDF"),
    "empty.pdf": (b"", "BAD_PDF"),
    "wide.txt": (TEXT.encode("utf-16"), "NOT_TEXT"),
    "unmarked.txt": ("Sales rose.".encode("utf-16-le"), "NOT_TEXT"),
    "windows.txt": (TEXT.encode("cp1252"), "NOT_TEXT"),
    "a.docx": (b"PK", "UNKNOWN_FORMAT"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_report_has_its_own_code(read, name):
    content, code = UNREADABLE[name]
    assert read(name, content).error["code"] == code


def test_links_that_cannot_be_followed_are_named(brief, project):
    project.write("reports/a.md", "Sales rose 12%.")
    (project.root / "reports/gone.md").symlink_to("nowhere")
    (project.root / "reports/again").symlink_to(".")
    assert brief({}).outputs["gaps"] == [
        "again: not read: it is a link to a folder. Copy its reports in.",
        "gone.md: not read: it is a broken link, or no ordinary file. Replace it.",
    ]
