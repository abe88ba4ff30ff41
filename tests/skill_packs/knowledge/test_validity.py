"""Which documents count as valid. With none valid the search ends before it needs LlamaIndex."""

import asyncio

import pytest

import skillpin
from kit import CHECKOUT, ended, open_with_pack
from pdfkit import pdf


@pytest.fixture(scope="module")
def knowledge(tmp_path_factory):
    with open_with_pack(tmp_path_factory.mktemp("knowledge"), "knowledge") as project:
        yield project


@pytest.fixture
def refusal(knowledge, project):
    """The error of a search in a folder of these files."""

    def search(files, version="1.0.0", **inputs):
        (project.root / "docs").mkdir()
        for name, content in files.items():
            project.write(f"docs/{name}", content.encode() if isinstance(content, str) else content)
        with pytest.raises(skillpin.RunError) as caught:
            asyncio.run(knowledge.run(f"knowledge/search@{version}", {"folder": "docs", "query": "refund", **inputs}))
        assert caught.value.run.error["code"] == "NO_VALID_SOURCE"
        return caught.value.run.error

    return search


def front(line):
    return f"---\ntitle: Refunds\n{line}\n---\nRefunds take a week.\n"


KEYS = "valid-until|Valid Until|validUntil|VALID_UNTIL|'valid_until'|valid_to|expires|Expiry date|有效期至|valid_untill|vaild_until"
DATES = "'2020-09-30'|2020/9/30|20200930|30.09.2020|9/30/2020|30 Sept 2020|30-SEP-2020|September 30th, 2020|Wednesday, 30 September 2020|2020年9月30日|二〇二〇年九月三十日|2020-09-30T23:59:59+08:00|2020-09-30 5:00 PM|2020-09-30  # ask legal"


@pytest.mark.parametrize(
    "text",
    [
        *(front(f"{key}: 2020-09-30") for key in KEYS.split("|")),
        *(front(f"valid_until: {day}") for day in DATES.split("|")),
        front("valid_until:2020-09-30"),
        front("valid_until 2020-09-30"),
        front("有效期至\uff1a2020-09-30"),
        front("metadata:\n\tvalid_until: 2020-09-30"),
        front("metadata: {owner: Ada, valid_until: 2020-09-30, tag: x}"),
        front("note: [not: yaml\nvalid_until: 2020-09-30"),
        front("valid_until: 2099-01-01\nvalid_until: 2020-09-30"),
        front("valid_from: 2019-01-01\n" + "a: b\n" * 40 + "valid_until: 2020-09-30"),
        "\ufeff\n" + front("valid_until: 2020-09-30").replace("\n", " \r\n"),
        "# A title\n\n" + front("valid_until: 2020-09-30"),
        '+++\nvalid_until = "2020-09-30"\n+++\nRefunds.',
        "---\nvalid_until: 2020-09-30\nRefunds.",
        "# Refunds\n\n**Valid until:** 30 September 2020.\n",
    ],
)
def test_a_date_is_read_as_people_write_it(refusal, text):
    assert refusal({"a.md": text})["data"]["left_out"] == {"a.md": "it was valid until 2020-09-30."}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("03/04/2099", "could be 2099-03-04 or 2099-04-03"),
        *(
            (value, "is not a whole date")
            for value in ["", "soon", "2099", "2099-12", "31/12/99", "2099-02-30", "Q4 2099"]
        ),
    ],
)
def test_a_date_in_doubt_is_not_valid(refusal, value, cause):
    reason = f'on line 3, "{value}" {cause}. Write it like `valid_until: 2030-12-31`.'
    assert refusal({"a.md": front(f"valid_until: {value}")})["data"]["left_out"] == {"a.md": reason}


def test_the_error_gives_each_document_its_reason(refusal):
    files = {
        "a.md": front("valid_until: 2099-01-01"),
        "b.txt": "Refund".encode("utf-16"),
        "c/d.PDF": "%PDF",
        ".e.md": "Refund",
    }
    assert refusal(files, as_of="2099-01-02")["message"].split("\n  ") == [
        "no document in docs is valid on 2099-01-02.",
        "a.md: it was valid until 2099-01-01.",
        "b.txt: it is not UTF-8 text. Save it as UTF-8.",
        "c/d.PDF: .PDF files are not read. Save it as Markdown or text.",
        "Add a Markdown or text file that is in force, or search `as_of` an earlier day.",
    ]


def test_an_empty_folder_has_no_valid_source(refusal):
    assert refusal({})["data"] == {"left_out": {}}


@pytest.mark.parametrize(
    "sentence",
    [
        "本办法有效期至2020年12月31日。",
        "第九条 本实施细则自发布之日起施行，有效期至 2020 年\n12 月 31 日。",
        "本通知有效期自2018年1月1日至2020年12月31日止。",
        "本政策执行至2020-12-31。",
        "本办法有效期截至二〇二〇年十二月三十一日。",
        "本规定自2016年1月1日起施行，有效期五年。",
        "本办法自2020年7月1日起试行，试行期6个月。",
        "This policy is valid until 31 December 2020.",
        "This refund policy expires on\nDecember 31st, 2020, unless it is renewed.",
        "These terms remain in effect from 1 January 2020 to 2020-12-31.",
    ],
)
def test_a_sentence_anywhere_can_end_its_document(refusal, sentence):
    assert refusal({"a.md": "Text.\n" * 30 + sentence})["data"]["left_out"] == {
        "a.md": "it was valid until 2020-12-31."
    }


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [
        ("本办法自发布之日起施行，有效期5年。", "the term has no first day"),
        ("本办法有效期至2020年底。", "is not a whole date"),
        ("This policy expires on 03/04/2099.", "could be 2099-03-04 or 2099-04-03"),
    ],
)
def test_a_sentence_with_an_unclear_end_leaves_its_document_out(refusal, sentence, cause):
    assert cause in refusal({"a.md": sentence})["data"]["left_out"]["a.md"]


@pytest.mark.parametrize(
    "text",
    [
        "优惠券有效期至2019年1月1日。本办法有效期至2020年12月31日。",
        "本办法所称许可证，有效期3年。本办法有效期至2020年12月31日。",
        "A voucher is valid until 1 May 2019. This policy expires on 2020-12-31.",
        "valid_until: 2020-12-31\n本办法自发布之日起施行，有效期5年。",
    ],
)
def test_only_the_documents_own_end_counts(refusal, text):
    assert refusal({"a.md": text})["data"]["left_out"] == {"a.md": "it was valid until 2020-12-31."}


def test_each_pdf_has_its_expiry_or_its_own_cause(refusal):
    files = {
        "chinese.pdf": (CHECKOUT / "skill_packs/knowledge/samples/policies-zh/配送-2020.pdf").read_bytes(),
        "garbled.pdf": pdf(r"\001\003\004\005\006"),
        "locked.pdf": pdf("Refunds.", password="secret"),
        "scan.pdf": pdf("", ""),
        "table.PDF": pdf("Expiry date 31 Dec 2020", password=""),
        "torn.pdf": pdf("Refunds.")[:200],
    }
    assert refusal(files, version="1.1.0")["data"]["left_out"] == {
        "chinese.pdf": "it was valid until 2020-12-31.",
        "garbled.pdf": "its fonts do not say which characters they draw. Export it again, or run OCR on it.",
        "locked.pdf": "it needs a password. Save a copy without one.",
        "scan.pdf": "it has no text, so it may be a scan. Run OCR on it.",
        "table.PDF": "it was valid until 2020-12-31.",
        "torn.pdf": "it is damaged, or is no PDF. Get a new copy.",
    }


def test_embeddings_without_the_extra_name_it(knowledge):
    error = ended(knowledge.run("knowledge/similarity@1.0.0", {"text": "a", "others": [], "embeddings": "a"})).error
    assert error["code"] == "NO_EMBEDDINGS"
    assert "[embeddings]" in error["message"]
