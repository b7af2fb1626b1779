"""Write a made-up crawl for the guide: JSON Lines with copies and junk, and a test set."""

from pathlib import Path

import numpy as np
import pandas as pd

#: The words of each subject, and its number of pages.
SUBJECTS = {
    "cookies consent privacy accept browser tracking policy settings partners decline": 500,
    "dough flour oven yeast knead crust loaf butter salt bake": 400,
    "orbit comet telescope planet lens eclipse galaxy moon nebula star": 200,
    "saddle chain pedal brake tyre gear frame spoke helmet ride": 100,
}


def pages(random):
    texts = [
        " ".join(random.choice(words.split(), 40))
        for words, count in SUBJECTS.items()
        for _ in range(count)
    ]
    mirrored = [f"{text} (mirror)" for text in texts[::4]]
    table = pd.DataFrame({"body": random.permutation(texts + mirrored)})
    table["url"] = [f"https://example.org/{number}" for number in table.index]
    return table.assign(year=random.integers(2020, 2026, len(table)))


if __name__ == "__main__":
    table = pages(np.random.default_rng(0))
    Path("crawl").mkdir(exist_ok=True)
    for year, part in table.groupby("year"):
        part.to_json(f"crawl/{year}.jsonl", orient="records", lines=True)
    table[:30].rename(columns={"body": "text", "url": "id"}).to_parquet("test-set.parquet")
    print(f"Wrote {len(table):,} pages to crawl/, and 30 of them to test-set.parquet")
