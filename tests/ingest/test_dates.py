"""The field of dates: the forms that it may have, its clock, and its placeholders."""

import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_cli import printed_table, run
from test_coclustering import little_texts

import dcosim
from dcosim.errors import InputError

TEXTS = little_texts(0)[0]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dates_of(values, **options):
    frame = pd.DataFrame({"text": TEXTS[: len(values)], "when": values})
    return dcosim.ingest(frame, time="when", **options).fields["when"].tolist()


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["2024-01-02", "2024-03-04 05:06", None, "NA"], {}, ["2024-01-02", "2024-03-04 05:06"]),
        (["01/02/2024", "13/02/2024 10:30"], {}, ["2024-02-01", "2024-02-13 10:30"]),
        (["1/2/24", "2/13/24"], {}, ["2024-01-02", "2024-02-13"]),
        (["1.2.2024", "2024-01-02", "30.1.2024"], {}, ["2024-02-01", "2024-01-02", "2024-01-30"]),
        (["01/02/2024"], {"time_format": "%d/%m/%Y"}, ["2024-02-01"]),
        (["1-Jan-96", "March 5, 2001"], {}, ["1996-01-01", "2001-03-05"]),
        (["Tue, 2 Jan 2024 03:00:00 -0500"], {}, ["2024-01-02 08:00Z"]),
        ([1850, 2024], {}, ["1850-01-01", "2024-01-01"]),
        ([20240102, None], {}, ["2024-01-02"]),
        ([1_700_000_000], {"time_format": "s"}, ["2023-11-14 22:13:20"]),
        ([45356, 45397.75], {"time_format": "excel"}, ["2024-03-05", "2024-04-15 18:00"]),
        (["24-01-02", "24-03-05"], {"time_format": "%y-%m-%d"}, ["2024-01-02", "2024-03-05"]),
        (["13/02/24", "19/02/24"], {}, ["2024-02-13", "2024-02-19"]),
        (["01.02.15", "30.06.24"], {}, ["2015-02-01", "2024-06-30"]),
        (["13/02/98", "14/02/01"], {}, ["1998-02-13", "2001-02-14"]),
        (["05-Mar-24"], {}, ["2024-03-05"]),
        (["3/25/2024 10:00 PM", "3/26/2024 9:00:01am"], {}, ["20240325T22", "20240326T090001"]),
        ([1900, 1970, 2024], {}, ["1900-01-01", "1970-01-01", "2024-01-01"]),
        (["1970-01-01", "1972-05-06"], {}, ["1970-01-01", "1972-05-06"]),
        ([datetime.date(2024, 1, 2)], {}, ["2024-01-02"]),
    ],
)  # fmt: skip
def test_dates(values, options, expected):
    found = dates_of(values, **options)
    assert found[: len(expected)] == [pd.Timestamp(each) for each in expected]
    assert all(pd.isna(each) for each in found[len(expected) :])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/03/2024"], "'01/02/2024' could have the day or the month first"),
        (["Mon 01-02-24 10:00"], "could have the day or the month first"),
        (["13/02/2024", "02/13/2024"], "day first in '13/02/2024'"),
        (["2024-01-02", "soon"], "'soon'"),
        (["2024-02-30"], "'2024-02-30'"),
        (["10:30"], "'10:30'"),
        ([45123], "time_format.*'excel'"),
        (["24-01-02", "24-03-05"], "the day or the year first"),
        ([f"24/03/{day:02}" for day in range(1, 31)], "'24/03/01' could have the day or the year"),
        (["24.3.1 10:00", "24.3.2 11:00"], "'%y.%m.%d'"),
        (["99/12/30", "98/01/15"], "the year first"),
        (["20/01/01", "21/01/01", "22/01/01"], "the year first"),
        (["24-Mar-01", "24-Mar-20"], "'%y-%b-%d'"),
        (["2024-01-02", "4521"], "'4521'"),
        ([datetime.date(2024, 1, 2), datetime.date(224, 1, 3)], "0224-01-03"),
    ],
)
def test_dates_are_never_guessed(values, message):
    with pytest.raises(InputError, match=message):
        dates_of(values)


def test_one_part_settles_the_order_of_dates_for_the_others_and_for_new_rows():
    for name, day in (("a", "01/02/2024"), ("b", "28/02/2024")):
        pd.DataFrame({"text": TEXTS, "day": day}).to_csv(f"{name}.csv", index=False)
    run("cocluster", "*.csv", "--time", "day", "-k", 3, "-o", "out")
    assert set(pd.read_csv("out/rows.csv")["day"]) == {"2024-02-01", "2024-02-28"}
    assert set(printed_table(run("predict", "out", "a.csv"))["day"]) == {"2024-02-01"}


def test_real_dates(data):
    path = data / "short/headlines.csv.gz"
    written = pd.read_csv(path, sep=";", encoding="latin-1")["Date"]
    corpus = dcosim.ingest(path, text="Title", time="Date", encoding="latin-1")
    assert (corpus.fields["Date"] == pd.to_datetime(written, format="%d-%b-%y")).all()


@pytest.mark.parametrize(
    ("written", "form", "offset"),
    [
        ("2024-03-05 22:00:00 GMT+9", None, "+09:00"),
        ("2024-03-05 22:00 UTC-3:30", None, "-03:30"),
        ("2024-03-05T22:00:00.000+0545", None, "+05:45"),
        ("2024-03-05 22:00:00-08", None, "-08:00"),
        ("2024-03-05 22:00 (UTC+09:00)", None, "+09:00"),
        ("2024-03-05T22:00:00Z", None, "+00:00"),
        ("20240305T220000+0900", None, "+09:00"),
        ("2024-03-05T22:00+09:00[Asia/Tokyo]", None, "+09:00"),
        ("2024-03-05 22:00:00 +0900 JST", None, "+09:00"),
        ("March 5, 2024 10:00 PM GMT+1", None, "+01:00"),
        ("March 5, 2024 10 PM GMT+1", None, "+01:00"),
        ("Tue Mar 05 2024 22:00:00 GMT+0900 (Japan Standard Time)", None, "+09:00"),
        ("Tue Mar 05 22:00:00 -0500 2024", None, "-05:00"),
        ("Tue Mar 05 22:00:00 -0500 2024", "%a %b %d %H:%M:%S %z %Y", "-05:00"),
        ("05/03/2024 22:00 GMT+9", "%d/%m/%Y %H:%M GMT%z", "+09:00"),
        ("2024-03-05T22:00Z", "%Y-%m-%dT%H:%MZ", ""),
        ("2024-03-05 22:00 CET", None, ""),
        ("2024-03-05 22:00 Asia/Tokyo", "%Y-%m-%d %H:%M %Z", ""),
        ("2024-03-05-22:00", None, ""),
    ],
)
def test_a_time_keeps_its_clock_and_its_offset(written, form, offset):
    [found] = dates_of([written], time_format=form)
    assert found.isoformat() == f"2024-03-05T22:00:00{offset}"


WINTER, SUMMER = "2024-03-01 00:30+01:00", "2024-04-01 00:30+02:00"


@pytest.mark.parametrize("form", ["one offset", "csv", "objects", "csv parts", "parquet parts"])
def test_trends_count_by_the_clock_of_the_input(form):
    times = [WINTER] * 15 + ["2024-04-01 00:30+01:00" if form == "one offset" else SUMMER] * 15
    source = frame = pd.DataFrame({"text": TEXTS, "when": times})
    if form == "objects":
        source = frame.assign(when=list(map(datetime.datetime.fromisoformat, times)))
    if form == "csv":
        frame.to_csv(source := "a.csv", index=False)
    for number, part in enumerate([frame[:15], frame[15:]] if "parts" in form else ()):
        part.to_csv(f"{number}.csv", index=False)
        part.assign(when=pd.to_datetime(part["when"])).to_parquet(f"{number}.parquet", index=False)
        source = f"*.{form.split()[0]}"
    corpus = dcosim.ingest(source, "corpus", time="when")
    dcosim.SPLBM(3, random_state=0).fit(corpus).save("model")
    trends = dcosim.load("model").trends("month")
    assert trends.groupby(trends["period"].dt.month)["rows"].sum().to_dict() == {3: 15, 4: 15}


@pytest.mark.parametrize(
    ("values", "form"),
    [
        (["2024-01-25", "9999-12-31", "0001-01-01", "0000-00-00 00:00:00", "4712-12-31"], None),
        (["25/01/2024", "31/12/9999", "01/01/0001", "01/01/1900", "30/12/1899"], None),
        (["25.01.2024", "31.12.9999"], "%d.%m.%Y"),
        (["2024-01-25", "1970-01-01", "1753-01-01", "2099-12-31"], None),
        (["2024-01-25T00:00+01:00", "9999-12-31T23:59:59Z"], None),
        ([20240125, 99991231], None),
        ([1_706_140_800, 253_402_214_400, -62_135_596_800, 0], "s"),
        ([45316, 2958465, 0], "excel"),
        ([datetime.date(2024, 1, 25), datetime.date.max, datetime.date.min], None),
        ([datetime.datetime(2024, 1, 25), datetime.datetime.max], None),
        ([datetime.datetime(year, 1, 25, tzinfo=datetime.UTC) for year in (2024, 9999)], None),
    ],
)
def test_placeholders_are_missing_dates(values, form, caplog):
    first, *others = dates_of(values, time_format=form)
    assert first.isoformat().startswith("2024-01-25T00:00")
    assert pd.isna(others).all()
    assert "placeholders such as" in caplog.text


def test_milliseconds_taken_for_seconds_are_no_placeholders():
    with pytest.raises(InputError, match="time_format"):
        dates_of([1_706_140_800_000], time_format="s")


def test_a_placeholder_in_the_timestamps_of_spark():
    times = pa.array([datetime.datetime(2024, 1, 25), datetime.datetime(9999, 12, 31)])
    table = pa.table({"text": TEXTS[:2], "when": times})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert dcosim.ingest("a.parquet", time="when").fields["when"].isna().tolist() == [False, True]


def test_placeholders_reach_no_table_of_trends_but_stay_in_a_kept_field():
    days = ["2024-01-05"] * 14 + ["2024-02-05"] * 14 + ["9999-12-31", "0001-01-01"]
    pd.DataFrame({"text": TEXTS, "closed": days, "due": days}).to_csv("a.csv", index=False)
    run("cocluster", "a.csv", "--time=closed", "--keep=due", "-k", 3, "--excel", "-o", "out")
    assert Path("out/report.html").exists()
    rows = pd.read_csv("out/rows.csv")
    assert rows["closed"].fillna("").tolist() == [*days[:28], "", ""]
    assert rows["due"][28] == "9999-12-31"
