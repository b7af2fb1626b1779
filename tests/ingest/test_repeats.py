"""Learning footers and greetings from a corpus, and leaving its complaints alone."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import dcosim
from dcosim._cli import main
from dcosim._corpus.corpus import dataset_of
from dcosim._text.repeats import END_CHARACTERS, learn_repeats, searched_part, without_repeats
from dcosim.errors import StoreError

FOOTER = (
    "This message and any attachments are confidential and intended only for the named recipient. "
    "If you received it in error, please notify the sender immediately."
)
SUBJECTS = [
    "card lost stolen wallet freeze replace missing thief block purse bag train",
    "login password reset locked code screen phone access email link expired user",
    "refund charged twice payment shop money back double statement bill receipt sum",
    "parcel late courier tracking depot address driver box damaged door week van",
]
HANZI = [
    "卡片丢失钱包被偷冻结补办",
    "登录密码重置锁定验证屏幕",
    "退款扣费两次支付商店账单",
    "包裹迟到快递追踪仓库地址",
]
COMPLAINT = "My card was stolen with my wallet."


def written(count=240, subjects=None, space=" ", end=".", seed=0):
    """Texts of seven words, which take turns among the subjects."""
    rng, pools = np.random.default_rng(seed), subjects or [each.split() for each in SUBJECTS]
    words = (rng.permutation(list(pools[row % 4]))[:7] for row in range(count))
    return [space.join(each) + end for each in words]


def on_every(step, form, texts):
    return [form.format(text, row) if row % step == 0 else text for row, text in enumerate(texts)]


def removed(texts, passages):
    return without_repeats(pa.array(texts, pa.large_string()), passages).to_pylist()


def stripped(texts):
    return removed(texts, learn_repeats([*map(searched_part, texts)]))


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("{}\n\n" + FOOTER, {}),
        ("{} " + FOOTER.lower().replace(".", "").replace(",", ""), {"end": ""}),
        ("Dear Support Team, {}\nKind regards,\nAnn", {}),
        ("Ticket no. {1} has been opened for you by our system: {0}", {}),
        ("Здравствуйте!\n{}\n-- \nОтправлено с моего телефона", {}),
        ("مرحبا، {} شكرا جزيلا لكم.", {}),
        (
            "您好，{}本邮件及其附件含有保密信息，仅限收件人阅读。",
            {"subjects": HANZI, "space": "", "end": "。"},
        ),
    ],
)
def test_footers_and_greetings_go_in_any_language(form, options, step):
    clean = written(**options)
    assert stripped(on_every(step, form, clean)) == clean


def test_a_footer_is_found_however_it_is_wrapped_and_however_long_the_text():
    clean = written()
    clean[0] = " ".join(written(END_CHARACTERS // 10))
    wrapped = [FOOTER.replace(" ", "\n", row % 9) for row in range(len(clean))]
    assert stripped([f"{text}\n{end}" for text, end in zip(clean, wrapped, strict=True)]) == clean
    assert searched_part(f"{clean[0]} {FOOTER}").endswith(FOOTER)


def test_footers_that_share_a_sentence_both_go():
    clean, other = written(), FOOTER.split(". ")[0] + ". Acme Ltd is registered in Wales."
    ends = [f"\n{FOOTER}", f"\n{other}", ""]
    assert stripped([text + ends[row % 3] for row, text in enumerate(clean)]) == clean


@pytest.mark.parametrize(
    "texts",
    [
        written() + [COMPLAINT] * 60,
        written() + [f"{COMPLAINT} Order {number}, from Ann{number}" for number in range(60)],
        on_every(4, "Somebody has robbed me! {}", written()),
        on_every(7, "Card stolen, wallet missing, thief! {}", written()),
        written() + [f"Error 7: {FOOTER} {text}" for text in written(seed=1)[::4]],
    ],
    ids=["alone", "with an id", "with details", "paraphrased", "pasted into one subject"],
)
def test_a_common_complaint_stays(texts):
    assert stripped(texts) == texts


def test_stock_complaints_stay_and_their_footer_goes():
    clean = written(40) * 15
    assert stripped(on_every(7, "{}\n" + FOOTER, clean)) == clean


def test_a_short_passage_goes_only_as_a_clause_at_the_end_of_a_line():
    kept = [
        "Thanks to the app I paid",
        "I said, Thanks, and left",
        "No Thanks",
        "Thanks!",
        "",
        None,
    ]
    assert removed(kept, ["Thanks"]) == kept
    assert removed(["Thanks. ¿Dónde está?", "It broke.\nThanks!\nAnn"], ["Thanks"]) == [
        "¿Dónde está?",
        "It broke.\nAnn",
    ]


def test_a_mail_header_is_left_to_its_own_part():
    header = "From: ann@example.org\nSubject: Help\n\n"
    clean = [header + text for text in written()]
    assert stripped([f"{text}\n{FOOTER}" for text in clean]) == clean


@given(st.lists(st.lists(st.sampled_from([*"ab好1 .,\n(", "Hi, ", "x y z "])).map("".join)))
def test_any_texts_keep_some_of_their_words_in_order(texts):
    texts = [f"{text} {word}" for text in texts for word in written(9)] + texts
    for before, after in zip(texts, stripped(texts), strict=True):
        letters = iter(before)
        assert all(each in letters for each in after if each.isalnum())
        assert any(map(str.isalnum, after)) == any(map(str.isalnum, before))


class Lengths:
    def encode(self, texts):
        return [[len(text), 40] for text in texts]


@pytest.mark.parametrize(
    "options", [{}, {"tokenizer": str.split}, {"encoder": Lengths()}], ids="-".join
)
def test_the_passages_are_remembered_for_new_rows(tmp_path, options):
    texts = [*on_every(7, "{}\n" + FOOTER, written()), FOOTER, FOOTER + " Thanks"]
    for _ in range(2):
        corpus = dcosim.ingest(texts, tmp_path / "corpus", strip="repeats", **options)
    assert dataset_of(corpus).texts.in_use()[0][0]().to_pylist() == texts
    assert corpus.to_scipy()[:, corpus.column_names == "confidential"].sum() <= 1
    dcosim.Coclustering(4, random_state=0).fit(corpus).save(tmp_path / "model")
    model, new = dcosim.load(tmp_path / "model"), written(3, seed=1)

    def transformed(rows):
        return model.transform(dcosim.ingest(rows, strip="repeats", **options))

    signed = [f"{text} {FOOTER}" for text in new]
    np.testing.assert_allclose(transformed(signed), transformed(new), atol=1e-6)
    if not options:
        for rows in (signed, iter(signed)):
            np.testing.assert_allclose(model.transform(rows), model.transform(new), atol=1e-6)


def test_the_sample_does_not_depend_on_how_the_input_is_cut(monkeypatch):
    monkeypatch.setattr("dcosim._text.repeats.SAMPLE_TEXTS", 120)
    texts = on_every(3, "Hello there, {}", on_every(7, "{}\n" + FOOTER, written()))
    whole = dataset_of(dcosim.ingest(texts, strip=True))
    monkeypatch.setattr("dcosim._ingest.from_text.BATCH_CHARACTERS", 2_000)
    cut = dataset_of(dcosim.ingest(texts, strip=True))
    assert len(cut.texts.parts) > 5
    assert cut.repeats == whole.repeats == (FOOTER[:-1], "Hello there")


def test_true_still_finds_a_store_from_before_repeats(tmp_path):
    texts, store = on_every(7, "{}\n" + FOOTER, written()), tmp_path / "corpus"
    dcosim.ingest(texts, store, strip="headers,quotes,markup")
    with pytest.raises(StoreError, match="strip was"):
        dcosim.ingest(texts, store, strip=True)
    record = store / "zarr.json"
    record.write_text(record.read_text().replace('"format_version": 3', '"format_version": 2'))
    assert "confidential" in dcosim.ingest(texts, store, strip=True).column_names
    assert (
        "confidential" not in dcosim.ingest(texts, store, strip=True, overwrite=True).column_names
    )


def test_the_command_strips_by_default_and_says_so(tmp_path, monkeypatch):
    def run(words, status=0):
        result = CliRunner().invoke(main, words.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def counts_the_footer(options):
        output = run(f"cocluster a.csv -k 4 --seed 0 --out out {options}")
        is_counted = "confidential" in dcosim.open_corpus("out/corpus.zarr").column_names
        assert (FOOTER[:60] in output) != is_counted
        return is_counted

    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": on_every(7, "{}\n" + FOOTER, written())}).to_csv("a.csv", index=False)
    assert counts_the_footer("--no-strip")
    assert counts_the_footer("")
    assert not counts_the_footer("--overwrite")
    assert not counts_the_footer("")
    assert FOOTER[:-1] in run("info out/corpus.zarr")
    for options in ("a.csv --strip", "out/corpus.zarr"):
        assert "would be ignored" in run(f"cocluster {options} --no-strip --out other", 2)
