"""Write made-up support tickets for the guide: a year as a workbook, and a later export as CSV."""

import numpy as np
import pandas as pd

#: Each subject's complaints are a thing, and then what is wrong with it.
SUBJECTS = {
    "card": (
        "my card|the debit card|our new card",
        "was stolen|is lost|went missing|was stolen abroad",
    ),
    "post": (
        "the delivery|my parcel|the courier",
        "is late|never arrived|has no tracking|is delayed",
    ),
    "login": (
        "my password|the login|my passcode",
        "is rejected|needs a reset|is locked|has expired",
    ),
    "refund": (
        "my refund|the money back|the refund",
        "is pending|is overdue|was too small|is unpaid",
    ),
    "fees": (
        "the monthly fee|a charge|the extra fee",
        "is too high|was billed twice|is unexplained",
    ),
    "app": ("the app|the phone app|the new version", "crashes|freezes on start|will not install"),
    "praise": ("great service|lovely staff|kind support", "well done|keep it up|five stars"),
    "wallet": (
        "my crypto wallet|the bitcoin wallet",
        "shows no coins|will not sync|hides my coins",
    ),
}
OPENINGS = ["", "Hello, ", "Hi, ", "Help: ", "Good morning, "]
ENDINGS = ["", "", " Please look into it.", " What can I do?", " This is urgent."]
#: The mail program adds this to half of the mails.
FOOTER = (
    "\n\nThis message and any attachments are confidential and meant only for the named "
    "recipient. If it reached you in error, tell the sender and delete every copy."
)


def tickets(count, first_id, start, days, subjects, seed):
    random = np.random.default_rng(seed)
    ages = np.sort(random.random(count))
    # Trouble with the app grows as the year goes on.
    chosen = np.where(random.random(count) < 0.2 * ages, "app", random.choice(subjects, count))

    def body(subject):
        words = " ".join(random.choice(part.split("|")) for part in SUBJECTS[subject])
        return f"{random.choice(OPENINGS)}{words}.{random.choice(ENDINGS)}"

    bodies = [body(subject) for subject in chosen]
    channels = random.choice(["mail", "chat", "phone"], count)
    has_footer = (channels == "mail") & (random.random(count) < 0.5)
    # Customers score the answer from 1 to 5, and those who wait for a refund are hard to please.
    moods = 3.6 - 1.5 * (chosen == "refund") + (chosen == "praise")
    return pd.DataFrame(
        {
            "ticket": [f"T{number}" for number in range(first_id, first_id + count)],
            "opened": (pd.Timestamp(start) + pd.to_timedelta(days * ages, "D")).floor("min"),
            "channel": channels,
            "score": random.normal(moods).round().clip(1, 5).astype(int),
            "body": [
                text + FOOTER * has for text, has in zip(bodies, has_footer.tolist(), strict=True)
            ],
        }
    )


if __name__ == "__main__":
    *usual, new = SUBJECTS
    year = tickets(1_500, 1, "2025-01-01", 365, usual, 0)
    year.to_excel("tickets.xlsx", index=False)
    week = tickets(200, 1_501, "2026-01-01", 7, [*usual, new], 1)
    # As exports do, this one repeats the last days of the one before.
    pd.concat([year.tail(30), week]).to_csv("next-week.csv", index=False)
    print("Wrote tickets.xlsx and next-week.csv")
