"""Stripping mail headers, quoted replies, signatures and markup."""

import base64

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcosim._text.strip import PARTS, checked_parts, strip_texts
from dcosim.errors import InputError

HEADER = (
    "From: a@example.org\nTo: b@example.org,\n c@example.org\nSubject: Re: RE: Toner\nX-Id: 7\n"
)
MIME = f"""{HEADER}Content-Type: multipart/mixed; boundary=cut

--cut
Content-Type: text/plain; charset=iso-8859-1
Content-Transfer-Encoding: quoted-printable

Caf=E9 prin=
ter
--cut
Content-Type: application/pdf
Content-Transfer-Encoding: base64

{base64.b64encode(b"an attachment").decode()}
--cut--
"""


def stripped(text, strip=True):
    [found] = strip_texts(pa.array([text], pa.large_string()), checked_parts(strip)).to_pylist()
    return " ".join(found.split())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("strip", "text", "kept"),
    [
        ("headers", f"{HEADER}\nIt is empty", "Toner It is empty"),
        ("headers", f"{HEADER}It is empty", "Toner It is empty"),
        ("headers", f"Priority: high\n{HEADER}\nIt is empty", "Toner It is empty"),
        ("headers", f"From a@example.org Mon Jan 1\n{HEADER}\nEmpty", "Toner Empty"),
        ("headers", "Subject: =?utf-8?q?Caf=C3=A9?=\n\nClosed", "Café Closed"),
        ("headers", f"See below\n\n{HEADER}\nIt is empty", "See below Toner It is empty"),
        ("headers", MIME, "Toner Café printer"),
        ("headers", f"{HEADER}\n> old\n<p>new</p>", "Toner > old <p>new</p>"),
        (
            "quotes",
            "Still broken\n\nOn Monday, Support wrote:\n> Try this\n>> Help",
            "Still broken",
        ),
        ("quotes", "Support writes:\n> Is it on?\nYes\n> Plugged in?\nNo", "Yes No"),
        ("quotes", "No\nOn 1 May, 9:30, Support <\nb@example.org> wrote:\n\nIs it on?", "No"),
        ("quotes", "Nein\nAm 1. Mai schrieb Support:\n> Geht es?", "Nein"),
        ("quotes", "No\n-----Original Message-----\nIs it on?", "No"),
        ("quotes", "No\n\nFrom: Support\nSent: Monday\n\nIs it on?", "No"),
        ("quotes", "It jams\n-- \nSales, third floor", "It jams"),
        ("quotes", "It jams\n\nKind regards,\nSales\nAcme Ltd.\n\nSent from my phone", "It jams"),
        ("markup", "<style>p {color: red}</style><p>Pr<b>int</b>er</p><p>jams</p>", "Printer jams"),
        ("markup", "one<br>two<!-- note --> &lt;three&gt; <![x", "one two <three> <!x"),
        ("markup", "fish &amp; chips, R&D", "fish & chips, R&D"),
        (
            "markup",
            "[the guide](/a/b.md) at https://example.org/x [b]now[/b]",
            "[the guide] at now",
        ),
        (True, f"{HEADER}\n<div>Empty</div><blockquote>Is it full?</blockquote>", "Toner Empty"),
        (True, "Empty\n&gt; Is it full?", "Empty"),
    ],
)
def test_what_is_stripped(strip, text, kept, newline):
    assert stripped(text.replace("\n", newline), strip) == kept


@pytest.mark.parametrize(
    "text",
    [
        "Problem: the printer jams\nStatus: open",
        "From: London\nTo: Paris\nDate: Monday",
        "Date: Monday\nThe tray broke",
        "if a<b and c>d then List<int> fails",
        "The screen says:\nno paper",
        "> only a quotation",
        "Hello\nThanks\nThe printer still jams.",
        "Hello\nthanks\nwhere is my card",
        "Steps\n--\nOpen the tray\n" + "Pull the sheet out\n" * 20,
        "price\n>100 is refused",
        "call table[0](x) twice",
        "",
    ],
)
def test_ordinary_text_is_kept(text):
    assert stripped(text) == " ".join(text.split())


@given(st.lists(st.sampled_from([*MIME.split(" "), *"<>&\n![-", "</p>", "=?x?b?", "é"])))
def test_broken_mail_and_markup_raise_nothing(pieces):
    assert "tray" in stripped("\n".join(["tray", "".join(pieces)]))
    assert "Toner" in stripped(MIME[:150] + "".join(pieces))


def test_the_choice_of_parts():
    assert checked_parts(True) == PARTS
    assert checked_parts("markup, headers") == checked_parts({"headers", "markup"}) == PARTS[:3:2]
    assert checked_parts(False) == checked_parts(None) == checked_parts([]) == ()
    for wrong in ("html", 3, [None]):
        with pytest.raises(InputError, match="strip must be"):
            checked_parts(wrong)
